//! What a learner refuses from an actor that is broken or of another build.

use brink_common::{Episode, Guidance, Purpose, Trajectory};
use brink_proto::wire::learner_client::LearnerClient;
use brink_proto::{Answer, CHUNK_BYTES, Task, wire};
use brink_rl::Job;
use futures::StreamExt;
use tonic::transport::Endpoint;

use crate::rig::proxy::RUNTIME;
use crate::rig::{Rig, experiment};

type Reply = fn(&Task) -> Vec<wire::FromActor>;

/// Answers its first training task, and returns the reason for which it is sent away.
async fn refusal(url: &str, hello: &wire::Hello, reply: Reply) -> String {
    loop {
        let (answers, outbox) = futures::channel::mpsc::unbounded();
        let messages = futures::stream::iter([hello.clone().into()]).chain(outbox);
        let channel = Endpoint::from_shared(url.to_string()).unwrap().connect().await.unwrap();
        let mut tasks = match LearnerClient::new(channel).play(messages).await {
            Ok(response) => response.into_inner(),
            Err(status) => return status.message().to_string(),
        };
        let task = Task::try_from(tasks.message().await.unwrap().unwrap()).unwrap();
        if task.purpose == Purpose::Training {
            reply(&task).into_iter().for_each(|message| answers.unbounded_send(message).unwrap());
            let refused = tasks.filter_map(async |task| task.err());
            let patience = std::time::Duration::from_secs(60);
            let status = tokio::time::timeout(patience, Box::pin(refused).next()).await;
            return status.expect("the answer was accepted").unwrap().message().to_string();
        }
    }
}

/// An answer that would pass but for `spoil`.
fn spoilt(task: &Task, spoil: fn(&mut String, &mut u64, &mut Trajectory)) -> Vec<wire::FromActor> {
    let job = brink_experiment::Catalog::default().job(&task.decode_spec().unwrap()).unwrap();
    let mut weights_sha256 = task.weights_sha256.clone();
    let episode = |mut index| {
        let mut path = Trajectory {
            agents: 1,
            slots: 1,
            observations: vec![0.0; 2 * job.shapes.observation],
            states: vec![0.0; 2 * job.state_width()],
            active: vec![true; 2],
            actions: vec![0.0; job.shapes.action()],
            log_probabilities: vec![0.0],
            rewards: vec![0.0],
            guidance: vec![Guidance::NotAsked],
            ..Trajectory::default()
        };
        spoil(&mut weights_sha256, &mut index, &mut path);
        Episode { index, figures: vec![0.0; job.kind.figures.len()], trajectory: Some(path) }
    };
    let episodes = task.episodes.clone().map(episode).collect();
    Answer::Played { weights_sha256, episodes, seconds: 0.0 }.into_chunks(task.id)
}

fn chunk(task: u64, bytes: usize, last: bool) -> Vec<wire::FromActor> {
    vec![wire::Chunk { task, data: vec![0xff; bytes].into(), last }.into()]
}

#[test]
fn other_builds_and_bad_answers_are_refused_with_a_reason_while_training_goes_on() {
    let mut rig = Rig::new();
    let (learner, _actors) = (rig.start("learner"), rig.actors(1));
    rig.submit(&experiment("guarded", 0));
    rig.await_progress();
    let url = format!("http://{}", learner.await_log("listening on "));
    let expect = |hello: &wire::Hello, reply, reason: &str| {
        let given = RUNTIME.block_on(refusal(&url, hello, reply));
        assert!(given.contains(reason), "{given:?} does not say {reason:?}");
        learner.await_log(reason);
    };
    let [version, fingerprint] = ["version ", "fingerprint "].map(|word| learner.await_log(word));
    let hello = wire::Hello { name: "broken".into(), version, fingerprint, threads: 1 };

    expect(
        &wire::Hello { version: "0.0.0".into(), ..hello.clone() },
        |_| vec![],
        "version is 0.0.0",
    );
    expect(
        &wire::Hello { fingerprint: "f00".into(), ..hello.clone() },
        |_| vec![],
        "fingerprint is f00",
    );
    let replies: [(Reply, &str); 8] = [
        (|task| chunk(task.id, CHUNK_BYTES, false), "the answer is too large"),
        (|task| chunk(task.id, 3 * CHUNK_BYTES, true), "message length too large"),
        (|task| chunk(task.id, 20, true), "failed to decode"),
        (|_| chunk(u64::MAX, 1, true), "never given"),
        (
            |task| spoilt(task, |_, _, path| path.rewards[0] = f32::NAN),
            "rewards are not all finite",
        ),
        (|task| spoilt(task, |_, _, path| path.observations.clear()), "observations: 0 numbers"),
        (|task| spoilt(task, |hash, _, _| hash.push('0')), "another version of the weights"),
        (|task| spoilt(task, |_, index, _| *index += 1), "exactly the episodes"),
    ];
    replies.into_iter().for_each(|(reply, reason)| expect(&hello, reply, reason));
    rig.await_progress();
    rig.finish();
}
