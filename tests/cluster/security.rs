//! Tokens, TLS and passwords.

use std::process::Command;

use crate::rig::process::{free_port, server, wait_until};
use crate::rig::{PASSWORD, Rig, experiment, list};

const TOKEN: &str = "token-of-the-cluster";

/// Writes `NAME.pem` and `NAME.key`, for the names `brink-learner` and 127.0.0.1.
fn write_certificate(rig: &Rig, name: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=brink -keyout {name}.key \
         -out {name}.pem -addext subjectAltName=DNS:brink-learner,IP:127.0.0.1 \
         -addext basicConstraints=critical,CA:FALSE"
    );
    let mut openssl = Command::new("openssl");
    assert_eq!(
        rig.spawn(openssl.args(arguments.split(' ')).current_dir(rig.path(""))).exit_code(),
        0
    );
}

#[test]
fn tls_and_a_token_let_the_right_actors_in_and_no_secret_is_shown_or_stored() {
    let mut rig = Rig::new();
    write_certificate(&rig, "good");
    write_certificate(&rig, "other");
    std::fs::write(rig.path("token"), format!("{TOKEN}\n")).unwrap();
    let learner = rig.start(
        "learner --token-file token --tls-cert good.pem --tls-key good.key --log-level trace",
    );
    let actor = rig.spawn(
        rig.command("actor --tls-ca good.pem --tls-name brink-learner").env("BRINK_TOKEN", TOKEN),
    );
    rig.submit(&experiment("private", 0));
    rig.await_progress();

    let mut shown = String::new();
    for flags in ["", "--token not-the-token"] {
        shown += &rig.expect(2, &format!("actor --tls-ca good.pem {flags}"));
        assert!(shown.ends_with("the token is wrong or missing\n"), "{shown}");
    }
    rig.start("actor --tls-ca other.pem --token-file token").await_log("invalid peer certificate");
    rig.await_progress();
    rig.finish();
    assert_eq!(learner.log().matches(" joined").count(), 1);

    let mut help = rig.command("learner --help");
    shown += &String::from_utf8(help.env("BRINK_TOKEN", TOKEN).output().unwrap().stdout).unwrap();
    shown += &[learner.log(), actor.log(), rig.status().to_string()].concat();
    for secret in [TOKEN, PASSWORD, "not-the-token"] {
        assert!(!shown.contains(secret), "{secret} is shown");
        let search = Command::new("grep").args(["-rq", secret]).arg(rig.path("store")).status();
        assert_eq!(search.unwrap().code(), Some(1), "{secret} is stored");
    }
}

#[test]
fn unsafe_and_mistaken_settings_are_refused_in_one_line() {
    let rig = Rig::new();
    let wrong_password = format!("--redis redis://:hunter2@{}", rig.to_redis.address);
    let no_password = format!("--redis redis://{}", rig.to_redis.address);
    for (arguments, reason) in [
        ("learner --listen 0.0.0.0:0 --advertise 127.0.0.1", "needs a token"),
        ("learner --listen 0.0.0.0:0 --advertise 127.0.0.1 --plaintext", "needs a token"),
        ("learner --listen 0.0.0.0:0 --advertise 127.0.0.1 --token hunter2", "needs TLS"),
        ("learner --listen 0.0.0.0:0 --token hunter2 --plaintext", "--advertise"),
        ("learner --advertise no/host", "--advertise"),
        ("learner --token-file absent", "absent"),
        ("learner --store s3://key:hunter2@bucket", "AWS_*"),
        ("actor --redis redis:/:hunter2@@", "--redis must be"),
        ("actor --prefix a:b", "--prefix"),
        (&format!("learner {wrong_password}"), "password is wrong"),
        (&format!("actor {no_password}"), "password is wrong"),
        (&format!("status {wrong_password}"), "password is wrong"),
        (&format!("cancel it {wrong_password}"), "password is wrong"),
    ] {
        let log = rig.expect(2, arguments);
        assert!(
            log.lines().last().unwrap().contains(reason) && !log.contains("hunter2"),
            "{arguments}: {log}"
        );
    }

    let _first_learner = rig.start("learner");
    wait_until("the first learner", || list(&rig.status()["learners"]).len() == 1);
    assert!(rig.expect(2, "learner --store elsewhere").contains("is not the store of learner"));
    let other_cluster_learner = rig.start("learner --store elsewhere --prefix apart");
    other_cluster_learner.await_log("waiting for actors");
    assert_eq!(list(&rig.status()["learners"]).len(), 1);
}

#[test]
fn redis_is_reached_over_tls_with_a_password_from_a_file() {
    let mut rig = Rig::new();
    write_certificate(&rig, "redis");
    std::fs::write(rig.path("password"), "p@ss/word\n").unwrap();
    let port = free_port();
    let settings = format!(
        "--port 0 --bind 127.0.0.1 --tls-port {port} --tls-cert-file redis.pem --tls-key-file redis.key \
         --tls-auth-clients no --requirepass p@ss/word"
    );
    let redis =
        rig.spawn(server("redis-server").args(settings.split(' ')).current_dir(rig.path("")));
    redis.await_log("Ready to accept");
    rig.write(&experiment("encrypted", 0));
    let flags = format!("--redis rediss://127.0.0.1:{port} --redis-password-file password");
    let start = |subcommand| {
        rig.spawn(rig.command(&format!("{subcommand} {flags}")).env("SSL_CERT_FILE", "redis.pem"))
    };
    let _processes = [start("learner"), start("actor")];
    assert_eq!(start("submit it.toml --wait --set method.episodes=30").exit_code(), 0);
    assert!(rig.expect(1, &format!("status {flags}")).contains("certificate"));
}

#[test]
fn an_actor_needs_permission_to_talk_to_another_host_without_tls() {
    let mut rig = Rig::new();
    // This address is not loopback by name, and yet leads to the learner on this machine.
    let _learner = rig.start("learner --advertise 0.0.0.0");
    assert!(rig.expect(2, "actor").contains("pass --plaintext"));
    let _actor = rig.spawn(rig.command("actor").env("BRINK_PLAINTEXT", "1"));
    rig.submit(&experiment("plain", 0));
    rig.await_progress();
}
