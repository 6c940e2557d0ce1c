//! `init_from`: each path gives way to the name of the policy that the file holds.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use brink_common::BadInput;
use brink_common::keys::Value;
use brink_rl::algorithm::BUILT_IN;

use super::{Block, Draft, SourcedValue};
use crate::{ALGORITHM_KEY, InitialPolicy, find_in_ancestors, short_key};

/// The policies of an experiment's file, by name.
pub type InitialPolicies = BTreeMap<String, Arc<InitialPolicy>>;

/// Unless the user sets them, these follow from the policy.
pub(super) const NETWORK_KEYS: [&str; 3] =
    ["method.actor", "method.actor_hidden", "method.activation"];
/// So do these, which were false in a policy from before they existed.
const INPUT_KEYS: [&str; 2] = ["method.agent_id", "method.normalize_observations"];

impl Block {
    /// Each text under `init_from`, with where it was written.
    pub(super) fn policy_texts(&mut self) -> impl Iterator<Item = (&str, &mut String)> {
        let is_policy =
            |key: &String| [InitialPolicy::KEY, short_key(InitialPolicy::KEY)].contains(&&**key);
        self.keys
            .iter_mut()
            .filter(move |(key, _)| is_policy(key))
            .flat_map(|(_, given)| given.texts())
    }

    /// The policy that the block starts from, if any, after taking its network's keys from it.
    pub(super) fn adopt_policy<'a>(
        &mut self,
        policies: &'a InitialPolicies,
    ) -> Option<&'a InitialPolicy> {
        let SourcedValue { value, origin } = self.keys.get(InitialPolicy::KEY)?.clone();
        let policy = policies.get(value.as_str()?)?;
        let name = self.keys.get(ALGORITHM_KEY).and_then(|given| given.value.as_str());
        let built_in = BUILT_IN.iter().find(|algorithm| Some(algorithm.name) == name);
        // Actors that take turns each start as a copy of a shared one.
        let keeps_own_actors = built_in.is_some_and(|algorithm| algorithm.updates_in_turn);
        let is_adopted = |key: &&str| !(keeps_own_actors && *key == "method.actor");
        for key in NETWORK_KEYS.into_iter().chain(INPUT_KEYS).filter(is_adopted) {
            let trained = policy.file.trained.settings.get(key).cloned();
            let value = trained.or(INPUT_KEYS.contains(&key).then_some(Value::Bool(false)))?;
            self.keys
                .entry(key.to_string())
                .or_insert(SourcedValue { value, origin: origin.clone() });
        }
        let allows_memory = built_in.is_none_or(|algorithm| algorithm.needs.allows_memory());
        if allows_memory && policy.file.policy.layout.actors[0].architecture.is_recurrent {
            let memory = SourcedValue { value: "gru".into(), origin };
            self.keys.entry("method.memory".to_string()).or_insert(memory);
        }
        Some(policy)
    }
}

impl Draft {
    /// Reads each policy once, and puts its name in place of its path.
    pub(super) fn read_policies(&mut self) -> Result<InitialPolicies, BadInput> {
        let mut policies = InitialPolicies::new();
        let mut names = HashMap::<String, String>::new();
        let blocks = self.methods.iter_mut().chain(&mut self.sweeps);
        for (origin, text) in
            blocks.chain([&mut self.method_overrides]).flat_map(Block::policy_texts)
        {
            if !names.contains_key(text) {
                let refuse = |why| BadInput(format!("{origin}: {} {why}", text.escape_debug()));
                let path = match InitialPolicy::is_name(text) {
                    true => find_in_ancestors(&InitialPolicy::stored_path(text), &self.folder),
                    false => Ok(Path::new(text).to_path_buf()),
                };
                let policy = path.and_then(|path| InitialPolicy::read(&path)).map_err(refuse)?;
                names.insert(text.clone(), policy.name.clone());
                policies.insert(policy.name.clone(), Arc::new(policy));
            }
            *text = names[text].clone();
        }
        Ok(policies)
    }
}
