//! `submit` and `cancel`. Redis may lose a request, so its sender repeats it until there is a reply.

use std::time::Duration;

use brink_experiment::{Submission, data};
use serde::{Deserialize, Serialize};

use crate::connection::{encode, millis, script};
use crate::{Redis, RedisError};

/// How long a request outlives a sender that has given up.
const REQUEST_LIFE: Duration = Duration::from_secs(3);
const REPLY_LIFE_S: u64 = 600;

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// Stored with the request, so that a repeat changes nothing.
    pub id: String,
    pub wish: Wish,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wish {
    /// `keep` and `rerun` are the flags of those names.
    Submit {
        file: Box<Submission>,
        keep: bool,
        rerun: Vec<String>,
    },
    Cancel(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    /// Where the experiment's files are, and what the user should know of them.
    Stored {
        location: String,
        notes: Vec<String>,
    },
    Refused(String),
}

impl Request {
    pub fn new(wish: Wish) -> Self {
        Self { id: uuid::Uuid::new_v4().simple().to_string(), wish }
    }
}

impl Redis {
    /// Makes sure that learners can see the request, and returns the reply if there is one yet.
    pub async fn ask(&self, request: &Request) -> Result<Option<Reply>, RedisError> {
        if let Wish::Submit { file, .. } = &request.wish {
            for dataset in file.experiment.datasets().into_iter().filter_map(data::find) {
                self.offer_data(&dataset).await?;
            }
            for policy in file.policies.values() {
                self.offer_policy(policy).await?;
            }
        }
        let ask = |body: Option<String>| {
            let arguments = (&request.id, millis(REQUEST_LIFE), body);
            self.run::<(bool, Option<String>)>(script!("ask"), arguments)
        };
        let (_, reply) = match ask(None).await? {
            (false, _) => ask(Some(encode(request))).await?,
            known => known,
        };
        reply.map(|reply| self.decode(&reply)).transpose()
    }

    /// A request that no other learner is given for the length of `turn`.
    pub(crate) async fn take_request(&self, turn: Duration) -> Result<Option<Request>, RedisError> {
        let request: Option<String> = self.run(script!("take_request"), millis(turn)).await?;
        request.map(|request| self.decode(&request)).transpose()
    }

    pub(crate) async fn reply(&self, id: &str, reply: &Reply) -> Result<(), RedisError> {
        let mut commands = redis::pipe();
        commands.set_ex(self.key(format!("reply:{id}")), encode(reply), REPLY_LIFE_S);
        self.query(commands.unlink(self.key(format!("request:{id}"))), 0).await
    }
}
