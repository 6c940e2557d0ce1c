//! A trained policy that runs start from. Settings name it by its content, as they do data.

use std::path::Path;

use brink_common::Settings;
use brink_rl::Job;
use sha2::{Digest, Sha256};

use crate::policy_file::MAX_POLICY_BYTES;
use crate::{PolicyFile, read_limited};

const PREFIX: &str = "policy-";
/// Hexadecimal digits of the hash in a name.
const DIGITS: usize = 32;

pub struct InitialPolicy {
    /// Follows from the network and its weights alone, so copies and later formats share it.
    pub name: String,
    pub file: PolicyFile,
    /// The file as it was read, which is how it is stored and sent.
    pub bytes: Vec<u8>,
}

impl InitialPolicy {
    pub const KEY: &str = "method.init_from";
    /// Where an experiment's folder keeps them.
    pub const FOLDER: &str = "policies";

    /// The error reads on from the file's name.
    pub fn read(path: &Path) -> Result<Self, String> {
        Self::from_bytes(&path.display().to_string(), read_limited(path, MAX_POLICY_BYTES)?)
    }

    /// Takes back the bytes of the policy with this name.
    pub fn restore(name: &str, bytes: Vec<u8>) -> Result<Self, String> {
        let policy = Self::from_bytes(name, bytes)?;
        match policy.name == name {
            true => Ok(policy),
            false => Err("is damaged: it does not match its name".to_string()),
        }
    }

    fn from_bytes(origin: &str, bytes: Vec<u8>) -> Result<Self, String> {
        let file = PolicyFile::from_bytes(origin, &bytes).map_err(|error| error.to_string())?;
        let architecture = &file.policy.layout.actors[0].architecture;
        let network = (&architecture.hidden, architecture.activation, file.policy.sha256());
        let hash = Sha256::digest(serde_json::to_vec(&network).expect("this is plain data"));
        Ok(Self { name: format!("{PREFIX}{}", hex::encode(&hash[..DIGITS / 2])), file, bytes })
    }

    /// False for other text, such as a path. A name is safe in paths and keys.
    pub fn is_name(text: &str) -> bool {
        let is_hash = |hash: &str| hash.len() == DIGITS && hex::decode(hash).is_ok();
        text.strip_prefix(PREFIX).is_some_and(is_hash)
    }

    pub fn named_in(settings: &Settings) -> Option<&str> {
        settings.get(Self::KEY)?.as_str().filter(|name| Self::is_name(name))
    }

    /// Relative to an experiment's folder.
    pub fn stored_path(name: &str) -> String {
        format!("{}/{name}.safetensors", Self::FOLDER)
    }

    /// Checks that the job can start from it.
    pub fn check_fit(&self, job: &Job) -> Result<(), String> {
        let learning = job.learning().ok_or("a fixed policy has no weights")?;
        self.file.check_fit(job)?;
        let wanted = learning.policy_layout(&job.env_spec);
        for (own, wanted) in self.file.policy.layout.actors.iter().zip(&wanted.actors) {
            if own.architecture.hidden != wanted.architecture.hidden {
                let widths = &own.architecture.hidden;
                return Err(format!("its `actor_hidden` is {widths:?}: leave that key out"));
            }
            if own.architecture.activation != wanted.architecture.activation {
                return Err("it has another `activation`: leave that key out".to_string());
            }
            if own.architecture.is_recurrent != wanted.architecture.is_recurrent {
                return Err(match learning.kind.needs.allows_memory() {
                    true => "it has another `memory`: leave that key out".to_string(),
                    false => format!("it has memory, which {} cannot train", learning.kind.name),
                });
            }
            if own.is_normalized != wanted.is_normalized {
                return Err("it has another `normalize_observations`: leave that key out".into());
            }
            if own.networks > wanted.networks {
                return Err("it has an actor for each agent: leave `actor` out".to_string());
            }
        }
        self.file.check_held_out(job).map_err(|refusal| refusal.to_string())
    }
}
