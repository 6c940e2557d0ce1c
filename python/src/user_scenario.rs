//! One view of the user's environment as a scenario. An adapter in Python turns it into arrays.

use std::sync::Arc;

use brink_common::legend::{Decoding, Legend};
use brink_common::random::Rng;
use brink_common::{AgentGroup, BatchEnvironment, Batching, Ending, EnvSpec, Environment};
use brink_common::{Lane, Life, Split, TaskLatencies, TraceRecord, View};
use brink_experiment::python_env::{EnvPlayer, EnvView, PythonScenario};
use numpy::{Element, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::intern;
use pyo3::prelude::*;

use crate::calling_thread::CallingThread;
use crate::input;
use crate::seeded_scenario::{HeadSpec, SeededScenario};
use crate::stepper::{Array, LatencyCounts, array};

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
    batching: Option<BatchingDescription>,
}

#[derive(FromPyObject)]
pub struct BatchingDescription {
    fixed_size: Option<u64>,
    seeds_each_episode: bool,
}

impl From<BatchingDescription> for Batching {
    fn from(BatchingDescription { fixed_size, seeds_each_episode }: BatchingDescription) -> Self {
        Self { fixed_size, seeds_each_episode }
    }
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

#[derive(Clone)]
struct AdapterHandle {
    adapter: Arc<Py<PyAny>>,
    thread: Arc<CallingThread>,
    env_spec: EnvSpec,
    fixed_policies: Arc<[String]>,
    has_own_random: bool,
}

/// Its handle's `env_spec` is that of all the episodes that it plays at once.
struct UserEpisodes {
    handle: AdapterHandle,
    run_seed: u64,
    split: Split,
}

/// Makes the scenario of a `brink._instance.View`. `keys` are the resolved ones, as JSON.
pub fn scenario_of(
    keys: &str,
    view: &Bound<'_, PyAny>,
    thread: Arc<CallingThread>,
    fixed_policies: Vec<String>,
    notes: Vec<String>,
) -> PyResult<PythonScenario> {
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
    let handle = AdapterHandle {
        adapter: Arc::new(view.adapter),
        thread,
        env_spec: env_spec.clone(),
        fixed_policies: fixed_policies.into(),
        has_own_random: view.has_own_random,
    };
    let batching = view.batching.map(Batching::from);
    let view =
        EnvView { keys: input::table(keys)?, env_spec, legends, agent_names, batching, notes };
    Ok(PythonScenario { view, player: Some(Box::new(handle)) })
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

impl EnvPlayer for AdapterHandle {
    fn environment(&self, run_seed: u64, episodes: usize) -> Box<dyn BatchEnvironment> {
        let handle = Self { env_spec: self.env_spec.tiled(episodes), ..self.clone() };
        Box::new(UserEpisodes { handle, run_seed, split: Split::default() })
    }
}

impl BatchEnvironment for UserEpisodes {
    fn reset_batch(&mut self, episode_seeds: &[u64]) {
        let arguments = (episode_seeds, self.run_seed, self.split == Split::Training);
        self.call(|adapter| adapter.call_method1("begin", arguments).map(drop));
    }

    fn lane_latencies(&self) -> Vec<TaskLatencies> {
        let lanes: Vec<LatencyCounts> =
            self.call(|it| it.call_method0("latency_counts")?.extract());
        lanes.into_iter().map(Into::into).collect()
    }

    fn lanes(&self) -> Vec<Lane> {
        let lanes: Vec<(usize, usize, bool)> = self.call(|it| it.getattr("lanes")?.extract());
        lanes
            .into_iter()
            .map(|(agents, slots, terminated)| Lane { agents, slots, terminated })
            .collect()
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
        self.reset_batch(&[episode_seed]);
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

    fn running_figures(&self, metrics: &[usize]) -> Vec<f64> {
        self.call(|adapter| adapter.call_method1("running_metrics", (metrics,))?.extract())
    }

    fn task_latencies(&self) -> Option<TaskLatencies> {
        self.lane_latencies().pop()
    }

    fn lives(&self) -> Vec<Life> {
        let lives: Vec<(usize, usize, bool)> =
            self.call(|adapter| adapter.getattr("lives")?.extract());
        let life = |(first, end, terminated)| Life { slots: first..end, terminated };
        lives.into_iter().map(life).collect()
    }

    /// The environment's own policies leave their actions with the adapter, in their own precision.
    fn act(&mut self, policy: usize, rng: &mut Rng, actions: &mut [f32]) {
        let AdapterHandle { env_spec, fixed_policies, has_own_random, .. } = &self.handle;
        let name = &fixed_policies[policy];
        if name != RANDOM || *has_own_random {
            return self.call(|adapter| adapter.call_method1("act", (name,)).map(drop));
        }
        let mut masks = vec![true; env_spec.agents() * env_spec.mask()];
        env_spec.observe_masks(self, &mut masks);
        env_spec.random_actions(&masks, 1.0, rng, actions);
    }

    fn render(&self) -> Option<String> {
        self.call(|adapter| adapter.call_method0("render")?.extract())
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
