//! The requests of `submit`, `cancel` and `delete`. Redis may lose a request, so its sender repeats
//! it until there is a reply.

use std::time::Duration;

use brink_experiment::{Submission, data};
use serde::{Deserialize, Serialize};

use crate::connection::{encode, millis, script};
use crate::{Redis, RedisError};

/// How long a request outlives a sender that has given up.
const REQUEST_TTL: Duration = Duration::from_secs(3);
const REPLY_TTL_S: u64 = 600;

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The idempotency key. It is stored with the request, so that a repeat changes nothing.
    pub id: String,
    #[serde(rename = "wish")]
    pub command: Command,
}

/// What a request asks a learner to do.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Command {
    /// `keep` and `rerun` are the flags of those names.
    Submit {
        #[serde(rename = "file")]
        submission: Box<Submission>,
        keep: bool,
        rerun: Vec<String>,
    },
    Cancel(String),
    /// The experiment must be cancelled, and its runs have stopped.
    Delete(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    /// The request is in the store. `location` is where the experiment's files are, and `notes` are
    /// for the user.
    Stored {
        location: String,
        notes: Vec<String>,
    },
    Refused(String),
}

impl Request {
    pub fn new(command: Command) -> Self {
        Self { id: uuid::Uuid::new_v4().simple().to_string(), command }
    }
}

impl Redis {
    /// Makes sure that learners can see the request, and returns the reply if there is one yet.
    pub async fn send_request(&self, request: &Request) -> Result<Option<Reply>, RedisError> {
        if let Command::Submit { submission, .. } = &request.command {
            for dataset in submission.experiment.datasets().into_iter().filter_map(data::find) {
                self.upload_data(&dataset).await?;
            }
            for policy in submission.policies.values() {
                self.upload_policy(policy).await?;
            }
        }
        let send = |body: Option<String>| {
            let arguments = (&request.id, millis(REQUEST_TTL), body);
            self.run_script::<(bool, Option<String>)>(script!("send_request"), arguments)
        };
        // The body may be large, so it is sent only if Redis does not have it.
        let (_, reply) = match send(None).await? {
            (false, _) => send(Some(encode(request))).await?,
            known => known,
        };
        reply.map(|reply| self.decode(&reply)).transpose()
    }

    /// Returns the oldest request that is not locked, and locks it for `lock_ttl`.
    pub(crate) async fn take_request(
        &self,
        lock_ttl: Duration,
    ) -> Result<Option<Request>, RedisError> {
        let request: Option<String> =
            self.run_script(script!("take_request"), millis(lock_ttl)).await?;
        request.map(|request| self.decode(&request)).transpose()
    }

    pub(crate) async fn reply(&self, id: &str, reply: &Reply) -> Result<(), RedisError> {
        let mut commands = redis::pipe();
        commands.set_ex(self.key(format!("reply:{id}")), encode(reply), REPLY_TTL_S);
        self.query(commands.unlink(self.key(format!("request:{id}"))), 0).await
    }
}
