//! What a learner refuses from an actor that is broken or of another build.

use brink_common::{Episode, Guidance, Purpose, Trajectory};
use brink_proto::wire::learner_client::LearnerClient;
use brink_proto::{Answer, CHUNK_BYTES, Task, wire};
use futures::StreamExt;
use tonic::transport::Endpoint;

use crate::rig::proxy::RUNTIME;
use crate::rig::{Rig, experiment};

/// Makes the messages with which a fake actor answers a task.
type MakeAnswer = fn(&Task) -> Vec<wire::FromActor>;

/// Acts as an actor that answers its first training task, and returns the reason for which the
/// learner refuses it.
async fn provoke_refusal(url: &str, hello: &wire::Hello, make_answer: MakeAnswer) -> String {
    loop {
        let (sender, receiver) = futures::channel::mpsc::unbounded();
        let messages = futures::stream::iter([hello.clone().into()]).chain(receiver);
        let channel = Endpoint::from_shared(url.to_string()).unwrap().connect().await.unwrap();
        let mut tasks = match LearnerClient::new(channel).play(messages).await {
            Ok(response) => response.into_inner(),
            Err(status) => return status.message().to_string(),
        };
        let task = Task::try_from(tasks.message().await.unwrap().unwrap()).unwrap();
        if task.purpose == Purpose::Training {
            make_answer(&task)
                .into_iter()
                .for_each(|message| sender.unbounded_send(message).unwrap());
            let refused = tasks.filter_map(async |task| task.err());
            let timeout = std::time::Duration::from_secs(60);
            let status = tokio::time::timeout(timeout, Box::pin(refused).next()).await;
            return status.expect("the answer was accepted").unwrap().message().to_string();
        }
    }
}

/// Returns an answer that would be valid if `corrupt` did not change it.
fn corrupted_answer(
    task: &Task,
    corrupt: fn(&mut String, &mut u64, &mut Trajectory),
) -> Vec<wire::FromActor> {
    let job = brink_experiment::Catalog::default().job(&task.decode_spec().unwrap()).unwrap();
    let mut weights_sha256 = task.weights_sha256.clone();
    let episode = |mut index| {
        let mut trajectory = Trajectory {
            agents: 1,
            slots: 1,
            observations: vec![0.0; 2 * job.env_spec.observation()],
            states: vec![0.0; 2 * job.state_width()],
            active: vec![true; 2],
            actions: vec![0.0; job.env_spec.action()],
            log_probs: vec![0.0],
            rewards: vec![0.0],
            guidance: vec![Guidance::NotAsked],
            ..Trajectory::default()
        };
        corrupt(&mut weights_sha256, &mut index, &mut trajectory);
        Episode {
            index,
            metrics: vec![0.0; job.kind.figures.len()],
            trajectory: Some(trajectory),
            ..Episode::default()
        }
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
    let learner = rig.start("learner");
    let _actors = rig.actors(1);
    rig.submit(&experiment("guarded", 0));
    rig.await_progress();
    let url = format!("http://{}", learner.await_log("listening on "));
    let expect_refusal = |hello: &wire::Hello, make_answer, reason: &str| {
        let message = RUNTIME.block_on(provoke_refusal(&url, hello, make_answer));
        assert!(message.contains(reason), "{message:?} does not say {reason:?}");
        learner.await_log(reason);
    };
    let version = learner.await_log("version ");
    let fingerprint = learner.await_log("fingerprint ");
    let hello = wire::Hello {
        name: "broken".into(),
        version,
        fingerprint,
        threads: 1,
        environments: Vec::new(),
    };

    expect_refusal(
        &wire::Hello { version: "0.0.0".into(), ..hello.clone() },
        |_| vec![],
        "version is 0.0.0",
    );
    expect_refusal(
        &wire::Hello { fingerprint: "f00".into(), ..hello.clone() },
        |_| vec![],
        "fingerprint is f00",
    );
    let bad_answers: [(MakeAnswer, &str); 8] = [
        (|task| chunk(task.id, CHUNK_BYTES, false), "the answer is too large"),
        (|task| chunk(task.id, 3 * CHUNK_BYTES, true), "message length too large"),
        (|task| chunk(task.id, 20, true), "failed to decode"),
        (|_| chunk(u64::MAX, 1, true), "never given"),
        (
            |task| corrupted_answer(task, |_, _, trajectory| trajectory.rewards[0] = f32::NAN),
            "rewards are not all finite",
        ),
        (
            |task| corrupted_answer(task, |_, _, trajectory| trajectory.observations.clear()),
            "observations: 0 numbers",
        ),
        (
            |task| corrupted_answer(task, |hash, _, _| hash.push('0')),
            "another version of the weights",
        ),
        (|task| corrupted_answer(task, |_, index, _| *index += 1), "exactly the episodes"),
    ];
    bad_answers
        .into_iter()
        .for_each(|(make_answer, reason)| expect_refusal(&hello, make_answer, reason));
    rig.await_progress();
    rig.finish();
}
