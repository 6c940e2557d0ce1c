//! The gRPC service between learners and actors, and its conversion to and from Brink's types.

mod answer;
mod episode;
mod task;
pub mod worker;

/// The types generated from `brink.proto`.
#[allow(unused_qualifications, clippy::all)]
pub mod wire {
    tonic::include_proto!("brink.v1");
}

use std::time::Duration;

pub use answer::{Answer, AnswerAssembler, CHUNK_BYTES};
pub use task::Task;

/// The metadata key of the token.
pub const AUTHORIZATION: &str = "authorization";
/// Each side pings a quiet peer this often, and hangs up if it stays quiet for twice as long.
pub const PING_INTERVAL: Duration = Duration::from_secs(5);
/// The flow-control window: the bytes that may be on their way to a learner before the actor has to
/// wait.
pub const WINDOW_BYTES: u32 = 4 << 20;
/// The number of tasks that an actor holds for each thread: one in play, and the next.
pub const TASKS_PER_THREAD: usize = 2;

pub fn bearer(token: &str) -> String {
    format!("Bearer {token}")
}

impl From<wire::Hello> for wire::FromActor {
    fn from(hello: wire::Hello) -> Self {
        Self { message: Some(wire::from_actor::Message::Hello(hello)) }
    }
}

impl From<wire::Chunk> for wire::FromActor {
    fn from(chunk: wire::Chunk) -> Self {
        Self { message: Some(wire::from_actor::Message::Chunk(chunk)) }
    }
}
