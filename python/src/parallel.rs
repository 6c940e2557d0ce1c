//! One episode as PettingZoo's dictionaries.

use brink_common::Ending;
use brink_rl::check_actions;
use numpy::{PyArray1, PyArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::input::bad;
use crate::play::{Array, Play, array};
use crate::world::World;

/// Lists within lists that an action may have.
const DEEPEST: usize = 4;

type Dict<'py> = Bound<'py, PyDict>;

#[pyclass(module = "brink._native")]
pub struct Parallel {
    world: World,
    play: Play,
    names: Vec<Py<PyString>>,
    active: Vec<bool>,
}

#[pymethods]
impl Parallel {
    #[new]
    fn new(world: &World, names: Vec<Py<PyString>>) -> Self {
        let active = vec![false; world.job.shapes.agents];
        Self { world: world.clone(), play: Play::new(world), names, active }
    }

    /// Observations and infos.
    fn reset<'py>(&mut self, py: Python<'py>, episode: u64) -> PyResult<(Dict<'py>, Dict<'py>)> {
        self.play.reset(&self.world, episode);
        self.view(py)
    }

    fn step<'py>(
        &mut self,
        actions: &Dict<'py>,
    ) -> PyResult<(Dict<'py>, Dict<'py>, Dict<'py>, Dict<'py>, Dict<'py>)> {
        let (py, joint) = (actions.py(), self.joint(actions)?);
        let mut rewards = vec![0.0; self.play.agents];
        self.play.step(&joint, &mut rewards);
        let (observations, infos) = self.view(py)?;
        let flags = |ending| self.by_agent(py, |_| Ok(self.play.ending == Some(ending)));
        let rewards = self.by_agent(py, |agent| Ok(rewards[agent]))?;
        Ok((observations, rewards, flags(Ending::Terminated)?, flags(Ending::Truncated)?, infos))
    }

    fn act<'py>(&mut self, py: Python<'py>, policy: &str) -> PyResult<Array<'py, f32>> {
        let policy = self.world.fixed_policy(policy)?;
        self.play.check_running()?;
        let shape = [self.play.agents, self.world.job.shapes.action()];
        let mut actions = vec![0.0; shape[0] * shape[1]];
        py.detach(|| self.play.act(policy, &mut actions));
        Ok(array(py, &shape, actions))
    }

    /// `None` if no candidate is better.
    fn refine<'py>(
        &mut self,
        actions: &Dict<'py>,
        candidates: Option<Vec<String>>,
    ) -> PyResult<Option<Array<'py, f32>>> {
        let candidates = self.world.candidates_named(candidates)?;
        let (py, mut joint) = (actions.py(), self.joint(actions)?);
        let is_better = py.detach(|| self.play.refine(&candidates, &mut joint));
        Ok(is_better.then(|| array(py, &[self.play.agents, self.world.job.shapes.action()], joint)))
    }

    fn state<'py>(&mut self, py: Python<'py>) -> PyResult<Array<'py, f32>> {
        self.play.check_begun()?;
        let mut state = vec![0.0; self.world.job.shapes.state];
        self.play.state(&mut state);
        Ok(array(py, &[state.len()], state))
    }

    fn figures(&mut self) -> PyResult<Vec<f64>> {
        self.play.check_begun().map(|()| self.play.figures())
    }

    fn is_done(&self) -> bool {
        self.play.ending.is_some()
    }
}

impl Parallel {
    fn by_agent<'py, T: IntoPyObject<'py>>(
        &self,
        py: Python<'py>,
        value: impl Fn(usize) -> PyResult<T>,
    ) -> PyResult<Dict<'py>> {
        let dict = PyDict::new(py);
        for (agent, name) in self.names[..self.play.agents].iter().enumerate() {
            dict.set_item(name, value(agent)?)?;
        }
        Ok(dict)
    }

    fn view<'py>(&mut self, py: Python<'py>) -> PyResult<(Dict<'py>, Dict<'py>)> {
        let width = self.world.job.shapes.observation;
        let mut seen = vec![0.0; self.play.agents * width];
        self.play.observe(&mut seen, &mut [], &mut self.active);
        let observation = |agent| Ok(PyArray1::from_slice(py, &seen[agent * width..][..width]));
        let info = |agent: usize| {
            let info = PyDict::new(py);
            info.set_item(intern!(py, "active"), self.active[agent]).map(|()| info)
        };
        Ok((self.by_agent(py, observation)?, self.by_agent(py, info)?))
    }

    /// An idle agent's action may be left out.
    fn joint(&self, actions: &Dict<'_>) -> PyResult<Vec<f32>> {
        self.play.check_running()?;
        let (names, width) = (&self.names[..self.play.agents], self.world.job.shapes.action());
        let (mut joint, mut given) = (Vec::with_capacity(names.len() * width), 0);
        for (agent, name) in names.iter().enumerate() {
            match actions.get_item(name)? {
                Some(action) => {
                    let is_read = flatten(&action, &mut joint, (agent + 1) * width, DEEPEST);
                    if is_read.is_none() || joint.len() != (agent + 1) * width {
                        let reason = format!("must be {width} numbers, not {}", action.repr()?);
                        return Err(bad(format!("the action of {name} {reason}")));
                    }
                    given += 1;
                }
                None if self.active[agent] => return Err(bad(format!("{name} has no action"))),
                None => joint.resize((agent + 1) * width, 0.0),
            }
        }
        if given < actions.len() {
            let is_known =
                |key: &Bound<'_, PyAny>| names.iter().any(|n| key.eq(n).unwrap_or(false));
            let stranger = actions.keys().into_iter().find(|key| !is_known(key));
            let stranger = stranger.map(|key| format!("{key:?}")).unwrap_or_default();
            return Err(bad(format!("{stranger} is not one of this episode's agents")));
        }
        check_actions(&joint, &self.world.job.shapes)
            .map_err(|(agent, reason)| bad(format!("the action of {}: {reason}", names[agent])))?;
        Ok(joint)
    }
}

/// Appends a number, or those of an array or a sequence. `None` if it is none of these, or if it
/// goes on past `end`.
fn flatten(value: &Bound<'_, PyAny>, to: &mut Vec<f32>, end: usize, depth: usize) -> Option<()> {
    if let Ok(floats) = value.cast::<PyArray1<f32>>() {
        to.extend(floats.to_owned_array());
    } else if let Ok(integers) = value.cast::<PyArray1<i64>>() {
        to.extend(integers.to_owned_array().iter().map(|&integer| integer as f32));
    } else if let Ok(mut items) = value.try_iter() {
        let depth = depth.checked_sub(1)?;
        items.try_for_each(|item| flatten(&item.ok()?, to, end, depth))?;
    } else {
        to.push(value.extract().ok()?);
    }
    (to.len() <= end).then_some(())
}
