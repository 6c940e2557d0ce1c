//! What a process and its workers say to each other. Each message follows its length on a stream.

use std::io::{self, Read, Write};

use bytes::Bytes;
use prost::Message;

use crate::{Answer, Task, wire};

pub struct WorkerRequest {
    pub task: Task,
    /// These are empty if the worker's previous task had the same.
    pub weights: Bytes,
}

pub struct WorkerReply {
    pub answer: Answer,
    /// The pickled exception behind a failure, or nothing.
    pub exception: Bytes,
}

pub fn write_frame(stream: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(&(bytes.len() as u64).to_le_bytes())?;
    stream.write_all(bytes)
}

pub fn read_frame(stream: &mut impl Read) -> io::Result<Bytes> {
    let mut length = [0; 8];
    stream.read_exact(&mut length)?;
    let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
    stream.read_exact(&mut bytes)?;
    Ok(bytes.into())
}

impl WorkerRequest {
    pub fn write(self, stream: &mut impl Write) -> io::Result<()> {
        let message = wire::WorkerRequest { task: Some(self.task.into()), weights: self.weights };
        write_frame(stream, &message.encode_to_vec())
    }

    pub fn read(stream: &mut impl Read) -> io::Result<Self> {
        let wire::WorkerRequest { task, weights } = Message::decode(read_frame(stream)?)?;
        Ok(Self { task: task.unwrap_or_default().try_into().map_err(io::Error::other)?, weights })
    }
}

impl WorkerReply {
    pub fn write(self, stream: &mut impl Write) -> io::Result<()> {
        let message =
            wire::WorkerReply { answer: Some(self.answer.into()), exception: self.exception };
        write_frame(stream, &message.encode_to_vec())
    }

    pub fn read(stream: &mut impl Read) -> io::Result<Self> {
        let wire::WorkerReply { answer, exception } = Message::decode(read_frame(stream)?)?;
        let answer = answer.unwrap_or_default().try_into().map_err(io::Error::other)?;
        Ok(Self { answer, exception })
    }
}

impl From<Answer> for WorkerReply {
    fn from(answer: Answer) -> Self {
        Self { answer, exception: Bytes::new() }
    }
}
