//! An actor's answer to a task, split into chunks and reassembled.

use std::time::Duration;

use brink_common::{Episode, Halt};
use bytes::{Bytes, BytesMut};
use prost::Message;

use crate::Task;
use crate::wire::{self, answer::Outcome};

/// The size of a chunk, which is well below gRPC's usual limit of 4 MiB a message.
pub const CHUNK_BYTES: usize = 1 << 20;
/// An allowance for field tags, lengths, a hash or a reason.
const FRAMING_BYTES: usize = 1024;
const MAX_REASON_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Played { weights_sha256: String, episodes: Vec<Episode>, seconds: f64 },
    Failed(String),
    NoWeights(String),
    Unfit(String),
}

/// A `wire::Answer` of which only the episodes are counted, which takes no memory.
#[derive(Message)]
struct AnswerOutline {
    #[prost(message, required, tag = "1")]
    played: PlayedOutline,
}

#[derive(Message)]
struct PlayedOutline {
    #[prost(message, repeated, tag = "2")]
    episodes: Vec<()>,
}

/// Makes a reason one short line, so that it is safe to log and store.
fn sanitise_reason(reason: &str) -> String {
    reason.chars().take(MAX_REASON_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

impl Answer {
    /// Makes the answer to a task whose playing took so long.
    pub fn of(task: &Task, played: Result<Vec<Episode>, Halt>, time: Duration) -> Self {
        let weights_sha256 = task.weights_sha256.clone();
        match played {
            Ok(episodes) => Self::Played { weights_sha256, episodes, seconds: time.as_secs_f64() },
            Err(halt) => Self::Failed(halt.to_string()),
        }
    }

    /// An upper bound on the size of a valid answer with `episodes` episodes, each of whose
    /// numbers take `episode_bytes`.
    pub fn max_bytes(episode_bytes: usize, episodes: u64) -> usize {
        FRAMING_BYTES + episodes as usize * (episode_bytes + FRAMING_BYTES)
    }

    pub fn into_chunks(self, task: u64) -> Vec<wire::FromActor> {
        let mut rest = Bytes::from(wire::Answer::from(self).encode_to_vec());
        let mut chunks = Vec::new();
        while !rest.is_empty() {
            let data = rest.split_to(rest.len().min(CHUNK_BYTES));
            chunks.push(wire::Chunk { task, data, last: rest.is_empty() }.into());
        }
        chunks
    }

    fn decode(bytes: Bytes, max_bytes: usize) -> Result<Self, String> {
        // An empty episode is two bytes on the wire and hundreds in memory.
        let outline = AnswerOutline::decode(bytes.clone()).map_err(|error| error.to_string())?;
        if outline.played.episodes.len() > max_bytes / FRAMING_BYTES {
            return Err("the answer has more episodes than its task".to_string());
        }
        wire::Answer::decode(bytes).map_err(|error| error.to_string())?.try_into()
    }
}

impl From<Answer> for wire::Answer {
    fn from(answer: Answer) -> Self {
        let outcome = match answer {
            Answer::Played { weights_sha256, episodes, seconds } => {
                let episodes = episodes.into_iter().map(Into::into).collect();
                Outcome::Played(wire::Played { weights_sha256, episodes, seconds })
            }
            Answer::Failed(reason) => Outcome::Failed(sanitise_reason(&reason)),
            Answer::NoWeights(reason) => Outcome::NoWeights(sanitise_reason(&reason)),
            Answer::Unfit(reason) => Outcome::Unfit(sanitise_reason(&reason)),
        };
        Self { outcome: Some(outcome) }
    }
}

impl TryFrom<wire::Answer> for Answer {
    type Error = String;

    fn try_from(answer: wire::Answer) -> Result<Self, String> {
        Ok(match answer.outcome.ok_or("the answer is empty")? {
            Outcome::Played(wire::Played { weights_sha256, episodes, seconds }) => {
                let episodes = episodes.into_iter().map(TryInto::try_into);
                Self::Played {
                    weights_sha256,
                    episodes: episodes.collect::<Result<_, _>>()?,
                    seconds,
                }
            }
            Outcome::Failed(reason) => Self::Failed(sanitise_reason(&reason)),
            Outcome::NoWeights(reason) => Self::NoWeights(sanitise_reason(&reason)),
            Outcome::Unfit(reason) => Self::Unfit(sanitise_reason(&reason)),
        })
    }
}

/// Reassembles the chunks of one stream into answers.
#[derive(Debug, Default)]
pub struct AnswerAssembler {
    task: u64,
    buffer: BytesMut,
}

impl AnswerAssembler {
    /// Returns the answer that this chunk completes, if any. `max_bytes` limits the whole of that
    /// answer.
    pub fn add(&mut self, chunk: wire::Chunk, max_bytes: usize) -> Result<Option<Answer>, String> {
        if !self.buffer.is_empty() && chunk.task != self.task {
            return Err("the chunks of two answers are mixed".to_string());
        }
        if self.buffer.len() + chunk.data.len() > max_bytes {
            return Err(format!("the answer is too large: its task allows {max_bytes} bytes"));
        }
        if chunk.last && self.buffer.is_empty() {
            return Answer::decode(chunk.data, max_bytes).map(Some);
        }
        self.task = chunk.task;
        self.buffer.extend_from_slice(&chunk.data);
        let whole = chunk.last.then(|| std::mem::take(&mut self.buffer).freeze());
        whole.map(|bytes| Answer::decode(bytes, max_bytes)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use brink_common::{Guidance, Trajectory};

    use super::*;

    fn played(numbers: usize) -> Answer {
        let trajectory = Trajectory {
            running_metrics: vec![0.5],
            violations: vec![-0.25],
            agents: 2,
            slots: 3,
            terminated: true,
            lives: vec![brink_common::Life { slots: 1..2, terminated: true }],
            observations: (0..numbers).map(|n| n as f32 / 7.0).collect(),
            states: vec![1.0],
            active: vec![true, false],
            action_masks: vec![true, true, false],
            actions: vec![2.0],
            log_probs: vec![3.0],
            rewards: vec![4.0],
            guidance: vec![Guidance::NotAsked, Guidance::KeptPolicy, Guidance::Chose(255)],
            teacher_actions: vec![5.0],
        };
        let latencies = brink_common::TaskLatencies {
            slot_s: 0.5,
            finished: vec![0, 3],
            unfinished: vec![0, 1],
        };
        let task_latencies = Some(latencies);
        let episodes = vec![Episode {
            index: 9,
            metrics: vec![0.1],
            trajectory: Some(trajectory),
            task_latencies,
        }];
        Answer::Played { weights_sha256: "abc".to_string(), episodes, seconds: 0.5 }
    }

    fn chunks(answer: Answer, task: u64) -> Vec<wire::Chunk> {
        let chunk = |message: wire::FromActor| match message.message {
            Some(wire::from_actor::Message::Chunk(chunk)) => chunk,
            other => panic!("{other:?}"),
        };
        answer.into_chunks(task).into_iter().map(chunk).collect()
    }

    #[test]
    fn answers_of_one_chunk_and_of_several_arrive_unchanged() {
        let mut assembler = AnswerAssembler::default();
        for (numbers, chunk_count) in [(10, 1), (CHUNK_BYTES, 5), (0, 1)] {
            let sent = chunks(played(numbers), numbers as u64);
            assert_eq!(sent.len(), chunk_count);
            let arrived = sent.into_iter().flat_map(|c| assembler.add(c, usize::MAX).unwrap());
            assert_eq!(arrived.collect::<Vec<_>>(), [played(numbers)]);
        }
    }

    #[test]
    fn excess_and_mixed_chunks_are_refused_before_the_end() {
        let first = |task| chunks(played(CHUNK_BYTES), task).remove(0);
        let mut assembler = AnswerAssembler::default();
        assert_eq!(assembler.add(first(1), CHUNK_BYTES), Ok(None));
        assert!(assembler.add(first(1), CHUNK_BYTES).unwrap_err().contains("too large"));
        assert!(assembler.add(first(2), usize::MAX).unwrap_err().contains("mixed"));
    }

    #[test]
    fn too_many_empty_episodes_are_refused_before_decoding() {
        let add = |count| {
            let episodes = vec![Episode::default(); count];
            let answer = Answer::Played { weights_sha256: String::new(), episodes, seconds: 0.0 };
            AnswerAssembler::default().add(chunks(answer, 1).remove(0), 4 * FRAMING_BYTES)
        };
        assert!(add(3).unwrap().is_some());
        assert!(add(1000).unwrap_err().contains("more episodes"));
    }

    #[test]
    fn a_truncated_answer_is_refused() {
        let whole = chunks(played(10), 1).remove(0).data;
        for length in 0..whole.len() {
            assert!(Answer::decode(whole.slice(..length), usize::MAX).is_err(), "{length} bytes");
        }
    }
}
