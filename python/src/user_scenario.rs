//! One view of the user's environment as a scenario. `brink._adapter.Adapter` turns it into arrays.

use std::sync::Arc;

use brink_common::keys::Table;
use brink_common::legend::{Decoding, Legend};
use brink_common::random::Rng;
use brink_common::{AgentGroup, Ending, EnvSpec, Environment, Life, Scenario, Split};
use brink_common::{Stance, Stances, TraceRecord, View};
use numpy::{Element, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::intern;
use pyo3::prelude::*;

use crate::calling_thread::CallingThread;
use crate::input;
use crate::seeded_scenario::{HeadSpec, SeededScenario};
use crate::stepper::{Array, array};

/// The fixed policy that every environment has.
pub const RANDOM: &str = "random";

/// This is `brink._instance.View`.
#[derive(FromPyObject)]
struct ViewDescription<'py> {
    adapter: Py<PyAny>,
    groups: Vec<GroupDescription>,
    state_size: usize,
    max_steps: usize,
    has_own_random: bool,
    scenario: Option<Bound<'py, SeededScenario>>,
}

#[derive(FromPyObject)]
struct GroupDescription {
    name: String,
    agents: Vec<String>,
    observation_size: usize,
    heads: Vec<HeadSpec>,
    is_masked: bool,
    /// For each column of an action, this has each agent's lowest and highest value.
    ends: Vec<Vec<[f64; 2]>>,
}

pub struct UserScenario {
    keys: Table,
    legends: Vec<Legend>,
    agent_names: Vec<Vec<String>>,
    notes: Vec<String>,
    adapter: Arc<AdapterHandle>,
}

struct AdapterHandle {
    adapter: Py<PyAny>,
    thread: Arc<CallingThread>,
    env_spec: EnvSpec,
    fixed_policies: &'static [&'static str],
    has_own_random: bool,
}

struct UserEpisodes {
    handle: Arc<AdapterHandle>,
    run_seed: u64,
    split: Split,
}

impl UserScenario {
    /// `keys` are the resolved ones, as JSON.
    pub fn new(
        keys: &str,
        view: &Bound<'_, PyAny>,
        thread: Arc<CallingThread>,
        fixed_policies: &'static [&'static str],
        notes: Vec<String>,
    ) -> PyResult<Self> {
        let view: ViewDescription<'_> = view.extract()?;
        let mut env_spec =
            EnvSpec { groups: Vec::new(), state: view.state_size, slots: view.max_steps };
        let mut legends = Vec::new();
        let mut agent_names = Vec::new();
        for description in view.groups {
            let GroupDescription { name, agents, observation_size, is_masked, .. } = description;
            // A built-in scenario also knows when each head counts, which no space says.
            let heads = match &view.scenario {
                Some(scenario) => scenario.get().job.env_spec.groups[0].heads.clone(),
                None => description.heads.into_iter().map(HeadSpec::into_head).collect(),
            };
            let observation = observation_size;
            let group = AgentGroup { name, agents: agents.len(), observation, heads, is_masked };
            legends.push(legend(&group, description.ends));
            agent_names.push(agents);
            env_spec.groups.push(group);
        }
        let ViewDescription { adapter, has_own_random, .. } = view;
        let adapter =
            Arc::new(AdapterHandle { adapter, thread, env_spec, fixed_policies, has_own_random });
        Ok(Self { keys: input::table(keys)?, legends, agent_names, notes, adapter })
    }
}

/// Makes a legend whose outputs are the environment's own actions.
fn legend(group: &AgentGroup, ends: Vec<Vec<[f64; 2]>>) -> Legend {
    let mut legend = Legend::plain(group);
    for (output, mut ends) in legend.outputs.iter_mut().zip(ends) {
        if ends.iter().all(|own| *own == ends[0]) {
            ends.truncate(1);
        }
        output.decoding = Decoding::Ends(ends);
    }
    legend
}

impl Scenario for UserScenario {
    fn keys(&self) -> Table {
        self.keys.clone()
    }

    fn env_spec(&self, _: Stance) -> EnvSpec {
        self.adapter.env_spec.clone()
    }

    fn environment(&self, run_seed: u64, _: Stance) -> Box<dyn Environment> {
        Box::new(UserEpisodes { handle: self.adapter.clone(), run_seed, split: Split::default() })
    }

    /// The stance is ignored, and a second environment would step the user's one twice.
    fn mixed_environment(&self, run_seed: u64, stances: Stances) -> Box<dyn Environment> {
        self.environment(run_seed, stances.reward)
    }

    fn legends(&self, _: Stance) -> Vec<Legend> {
        self.legends.clone()
    }

    fn agent_names(&self) -> Vec<Vec<String>> {
        self.agent_names.clone()
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

impl UserEpisodes {
    /// Calls the adapter. The methods of [`Environment`] cannot fail, so an exception is left with
    /// the calling thread, and a panic unwinds the episode.
    fn call<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> T {
        Python::attach(|py| call(self.handle.adapter.bind(py))).unwrap_or_else(|exception| {
            self.handle.thread.raise(exception);
            std::panic::resume_unwind(Box::new("the environment raised an exception"))
        })
    }

    fn joint_action_array<'py>(&self, py: Python<'py>, actions: &[f32]) -> Array<'py, f32> {
        let env_spec = &self.handle.env_spec;
        array(py, &[env_spec.agents(), env_spec.action()], actions.to_vec())
    }
}

fn copy_array<T: Element + Copy>(from: &Bound<'_, PyAny>, to: &mut [T]) -> PyResult<()> {
    to.copy_from_slice(from.extract::<PyReadonlyArrayDyn<'_, T>>()?.as_slice()?);
    Ok(())
}

impl Environment for UserEpisodes {
    fn set_split(&mut self, split: Split) {
        self.split = split;
    }

    fn reset(&mut self, episode_seed: u64) -> usize {
        let arguments = (episode_seed, self.run_seed, self.split == Split::Training);
        self.call(|adapter| adapter.call_method1("reset", arguments).map(drop));
        self.handle.env_spec.agents()
    }

    fn observe(&self, view: View<'_>) {
        self.call(|adapter| {
            let py = adapter.py();
            copy_array(&adapter.getattr(intern!(py, "observations"))?, view.observations)?;
            if !view.state.is_empty() {
                copy_array(&adapter.call_method0(intern!(py, "state"))?, view.state)?;
            }
            copy_array(&adapter.getattr(intern!(py, "active"))?, view.active)
        });
    }

    fn action_masks(&self, masks: &mut [bool]) {
        self.call(|adapter| {
            let given = adapter.getattr(intern!(adapter.py(), "masks"))?;
            if let Some(given) = given.extract::<Option<PyReadonlyArray2<'_, bool>>>()? {
                // The adapter's rows also have room for the choices of groups without masks.
                let width = self.handle.env_spec.mask();
                let rows = given.as_slice()?.chunks_exact(given.as_array().ncols());
                for (row, given) in masks.chunks_exact_mut(width).zip(rows) {
                    row.copy_from_slice(&given[..width]);
                }
            }
            Ok(())
        });
    }

    fn step(
        &mut self,
        actions: &[f32],
        rewards: &mut [f32],
        trace: Option<&mut TraceRecord>,
    ) -> Option<Ending> {
        let terminated: Option<bool> = self.call(|adapter| {
            let py = adapter.py();
            let actions = self.joint_action_array(py, actions);
            copy_array(&adapter.call_method1(intern!(py, "step"), (actions,))?, rewards)?;
            if let Some(record) = trace {
                let text: String = adapter.call_method0("trace")?.extract()?;
                record.extend(input::table(&text)?);
            }
            adapter.getattr(intern!(py, "terminated"))?.extract()
        });
        terminated
            .map(|is_terminated| if is_terminated { Ending::Terminated } else { Ending::Truncated })
    }

    fn figures(&self) -> Vec<f64> {
        self.call(|adapter| adapter.call_method0("metrics")?.extract())
    }

    fn lives(&self) -> Vec<Life> {
        let lives: Vec<(usize, usize, bool)> =
            self.call(|adapter| adapter.getattr("lives")?.extract());
        let life = |(first, end, terminated)| Life { slots: first..end, terminated };
        lives.into_iter().map(life).collect()
    }

    /// The environment's own policies leave their actions with the adapter, in their own precision.
    fn act(&mut self, policy: usize, rng: &mut Rng, actions: &mut [f32]) {
        let AdapterHandle { env_spec, fixed_policies, has_own_random, .. } = &*self.handle;
        let name = fixed_policies[policy];
        if name != RANDOM || *has_own_random {
            return self.call(|adapter| adapter.call_method1("act", (name,)).map(drop));
        }
        let mut masks = vec![true; env_spec.agents() * env_spec.mask()];
        env_spec.observe_masks(self, &mut masks);
        env_spec.random_actions(&masks, 1.0, rng, actions);
    }

    fn refine(&mut self, candidates: &[usize], actions: &mut [f32]) -> Option<usize> {
        let &candidate = candidates.first()?;
        self.call(|adapter| {
            let refined = adapter
                .call_method1("refine", (self.joint_action_array(adapter.py(), actions),))?;
            (!refined.is_none())
                .then(|| copy_array(&refined, actions).map(|()| candidate))
                .transpose()
        })
    }
}
