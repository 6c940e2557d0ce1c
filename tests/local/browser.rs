//! Headless Chromium, driven over its DevTools pipe.

#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

const TIMEOUT: Duration = Duration::from_secs(120);
/// Chromium expects the pipe on descriptors 3 and 4. It is told to resolve no host name.
const LAUNCH_SCRIPT: &str = "exec chromium --headless --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync \
    --host-resolver-rules='MAP * ~NOTFOUND' --remote-debugging-pipe \"$@\" 3<&0 4>&1 \
    </dev/null >/dev/null 2>&1";

pub struct Page {
    browser: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    events: Vec<Value>,
    _profile: tempfile::TempDir,
}

impl Page {
    pub fn open(file: &Path) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        let mut command = Command::new("sh");
        command.args(["-c", LAUNCH_SCRIPT, "sh"]).args(is_root.then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        let mut browser = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = browser.stdout.take().unwrap();
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            let mut texts = BufReader::new(output).split(0).map_while(Result::ok);
            texts.try_for_each(|text| sender.send(serde_json::from_slice(&text).unwrap()))
        });
        let mut page = Self { browser, messages, session: None, events: vec![], _profile: profile };
        let target = page.call("Target.createTarget", json!({"url": "about:blank"}));
        let target = json!({"targetId": target["targetId"], "flatten": true});
        page.session = Some(page.call("Target.attachToTarget", target)["sessionId"].take());
        for domain in ["Page", "Log", "Runtime", "Network"] {
            page.call(&format!("{domain}.enable"), json!({}));
        }
        page.call("Page.navigate", json!({"url": format!("file://{}", file.display())}));
        let loaded = "new Promise(done => document.readyState == 'complete' \
                      ? done() : addEventListener('load', () => done()))";
        page.evaluate(loaded);
        page
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        const MISSING: &str = "chromium did not answer: run scripts/install-servers";
        let mut request = json!({"id": 1, "method": method, "params": params});
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        write!(self.browser.stdin.as_ref().unwrap(), "{request}\0").expect(MISSING);
        loop {
            let mut message = self.messages.recv_timeout(TIMEOUT).expect(MISSING);
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let script = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", script);
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        answer["result"]["value"].take()
    }

    /// Returns whatever has reached the console or opened a dialog.
    pub fn console_events(&self) -> Vec<&Value> {
        let kinds = ["entryAdded", "consoleAPICalled", "exceptionThrown", "DialogOpening"];
        let is_console_event = |method: &str| kinds.iter().any(|kind| method.ends_with(kind));
        self.events
            .iter()
            .filter(|event| event["method"].as_str().is_some_and(is_console_event))
            .collect()
    }

    /// Returns every address that was asked for, the page's own included.
    pub fn requests(&self) -> Vec<&str> {
        let sent =
            self.events.iter().filter(|event| event["method"] == "Network.requestWillBeSent");
        sent.map(|event| event["params"]["request"]["url"].as_str().unwrap()).collect()
    }
}

impl Drop for Page {
    /// Chromium ends, with all its processes, when its pipe closes, which `wait` does.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.browser.kill();
        }
        let _ = self.browser.wait();
    }
}
