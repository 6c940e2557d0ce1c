//! Assigns episodes to actors. Work that is lost or late is handed out again, and the first answer
//! counts. The scheduler does no I/O and is told the time, so its tests need not sleep.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use brink_common::{Episode, Halt};
use brink_experiment::python_env::EnvRequirement;
use brink_proto::TASKS_PER_THREAD;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::order::{Order, RolloutTask};

/// The time that a task is allowed beyond its estimated duration.
const SLACK: Duration = Duration::from_secs(1);
/// The number of actors that must report an order as unplayable before it fails, if that many are
/// connected. One actor alone may be broken.
const FAILURE_QUORUM: usize = 3;
/// An order fails once actors have died this many times in a row while playing it.
const MAX_LOSSES: u32 = 20;

/// An order's episodes, or the reason why it failed.
pub type OrderResult = Result<Vec<Episode>, Halt>;

/// An order that still lacks episodes.
struct PendingOrder {
    order: Arc<Order>,
    episodes: Vec<Option<Episode>>,
    missing_count: usize,
    /// The ranges of episodes that are still to be handed out.
    waiting: VecDeque<Range<u64>>,
    /// The actors that have reported the order as unplayable.
    failed_actors: BTreeSet<u64>,
    /// How often its actors have died since episodes last arrived.
    losses: DebouncedCounter,
    /// How often its tasks have been late since episodes last arrived.
    delays: DebouncedCounter,
    result_sender: mpsc::Sender<OrderResult>,
}

/// A counter for which events within [`SLACK`] of each other, such as all actors leaving, count as
/// one.
#[derive(Clone, Copy, Default)]
struct DebouncedCounter {
    count: u32,
    latest: Option<Instant>,
}

/// A task that an actor has been given and has not answered.
struct InFlightTask {
    task: RolloutTask,
    deadline: Instant,
    is_late: bool,
}

/// A connected actor.
struct ActorConnection {
    threads: usize,
    /// The environments in Python that it may import.
    environments: Vec<String>,
    /// The behaviours that its copies of those do not have, each with what it said.
    misfits: BTreeMap<String, String>,
    task_sender: UnboundedSender<RolloutTask>,
    in_flight: Vec<InFlightTask>,
    /// Whether the actor gets no tasks until the next tick, so that a failing one can neither take
    /// all the work nor spin.
    is_paused: bool,
    /// The id of its latest task. Of equally loaded actors, the one with the oldest gets the next.
    last_task_id: u64,
}

#[derive(Default)]
pub struct TaskScheduler {
    /// The pending orders by id, so that the oldest is served first.
    orders: BTreeMap<u64, PendingOrder>,
    actors: BTreeMap<u64, ActorConnection>,
    last_id: u64,
    /// The number of threads of all connected actors.
    pub threads: usize,
    /// The number of tasks handed out again since the dispatcher last reset this count.
    pub reissued: u64,
}

impl DebouncedCounter {
    fn add(&mut self, now: Instant) -> u32 {
        if self.latest.is_none_or(|latest| now >= latest + SLACK) {
            *self = Self { count: self.count + 1, latest: Some(now) };
        }
        self.count
    }
}

impl PendingOrder {
    fn offset(&self, episode: u64) -> usize {
        (episode - self.order.assignment.episodes.start) as usize
    }

    /// Takes consecutive episodes that are waiting and have not arrived meanwhile: up to
    /// `max_episodes`, and the rest of a block that is played as a whole.
    fn take(&mut self, max_episodes: u64) -> Option<Range<u64>> {
        loop {
            let mut range = self.waiting.pop_front()?;
            let is_missing = |&episode: &u64| self.episodes[self.offset(episode)].is_none();
            let Some(start) = range.find(is_missing) else { continue };
            let part = self.order.assignment.part_from(start, max_episodes);
            let count = (start..range.end.min(part.end)).take_while(is_missing).count();
            let end = start + count as u64;
            self.waiting.push_front(end..range.end);
            return Some(start..end);
        }
    }
}

impl ActorConnection {
    fn meets(&self, requirement: Option<&EnvRequirement>) -> bool {
        requirement.is_none_or(|requirement| {
            requirement.is_allowed_by(&self.environments)
                && !self.misfits.contains_key(&requirement.behaviour)
        })
    }

    fn has_room(&self) -> bool {
        !self.is_paused && self.in_flight.len() < TASKS_PER_THREAD * self.threads
    }
}

impl TaskScheduler {
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn actor_count(&self) -> usize {
        self.actors.len()
    }

    pub fn add_order(&mut self, order: Order, now: Instant) -> mpsc::Receiver<OrderResult> {
        let (result_sender, result_receiver) = mpsc::channel();
        let range = order.assignment.episodes.clone();
        let missing_count = range.clone().count();
        let pending = PendingOrder {
            order: Arc::new(order),
            episodes: vec![None; missing_count],
            missing_count,
            waiting: [range].into(),
            failed_actors: BTreeSet::new(),
            losses: DebouncedCounter::default(),
            delays: DebouncedCounter::default(),
            result_sender,
        };
        self.orders.insert(pending.order.id, pending);
        self.assign_tasks(now);
        result_receiver
    }

    pub fn cancel_order(&mut self, order_id: u64) {
        self.orders.remove(&order_id);
    }

    /// Adds an actor, and returns its id and the channel of its tasks. The channel never holds more
    /// than [`TASKS_PER_THREAD`] tasks for each thread.
    pub fn join(
        &mut self,
        threads: usize,
        environments: Vec<String>,
        now: Instant,
    ) -> (u64, UnboundedReceiver<RolloutTask>) {
        let id = self.next_id();
        let (task_sender, receiver) = unbounded_channel();
        self.actors.insert(
            id,
            ActorConnection {
                threads,
                environments,
                misfits: BTreeMap::new(),
                task_sender,
                in_flight: Vec::new(),
                is_paused: false,
                last_task_id: 0,
            },
        );
        self.threads += threads;
        self.assign_tasks(now);
        (id, receiver)
    }

    /// Removes an actor and hands its tasks out again. `has_vanished` is false for an actor that
    /// the learner has refused.
    pub fn leave(&mut self, actor_id: u64, has_vanished: bool, now: Instant) {
        let Some(actor) = self.actors.remove(&actor_id) else { return };
        self.threads -= actor.threads;
        for InFlightTask { task, is_late, .. } in actor.in_flight {
            let pending = self.orders.get_mut(&task.order.id).filter(|_| has_vanished);
            if pending.is_some_and(|pending| pending.losses.add(now) >= MAX_LOSSES) {
                let cause = format!(
                    "actors were lost {MAX_LOSSES} times in a row while playing episode {}: \
                     they may be short of memory",
                    task.episodes.start
                );
                self.complete(task.order.id, Some(cause));
            } else if !is_late {
                self.reissue(&task);
            }
        }
        self.assign_tasks(now);
    }

    pub fn find_task(&self, actor_id: u64, task_id: u64) -> Option<RolloutTask> {
        let mut tasks = self.actors.get(&actor_id)?.in_flight.iter().map(|sent| &sent.task);
        tasks.find(|task| task.id == task_id).cloned()
    }

    /// Accepts episodes that have passed [`RolloutTask::check`]. Returns how many were new.
    pub fn deliver(
        &mut self,
        actor_id: u64,
        task: &RolloutTask,
        episodes: Vec<Episode>,
        now: Instant,
    ) -> usize {
        self.take_back(actor_id, task);
        let mut new_count = 0;
        if let Some(pending) = self.orders.get_mut(&task.order.id) {
            for episode in episodes {
                let offset = pending.offset(episode.index);
                if pending.episodes[offset].is_none() {
                    pending.episodes[offset] = Some(episode);
                    new_count += 1;
                }
            }
            pending.missing_count -= new_count;
            pending.losses = DebouncedCounter::default();
            pending.delays = DebouncedCounter::default();
            if pending.missing_count == 0 {
                self.complete(task.order.id, None);
            }
        }
        self.assign_tasks(now);
        new_count
    }

    /// Takes back a task that the actor will not play. A `failure` is its claim that no actor can.
    pub fn decline(
        &mut self,
        actor_id: u64,
        task: &RolloutTask,
        failure: Option<String>,
        now: Instant,
    ) {
        if self.take_back(actor_id, task).is_some_and(|sent| !sent.is_late) {
            self.reissue(task);
        }
        self.actors.entry(actor_id).and_modify(|actor| actor.is_paused = true);
        if let Some(pending) = self.orders.get_mut(&task.order.id).filter(|_| failure.is_some()) {
            pending.failed_actors.insert(actor_id);
            let requirement = task.order.run.requirement.as_ref();
            let able = self.actors.values().filter(|actor| actor.meets(requirement)).count();
            if pending.failed_actors.len() >= FAILURE_QUORUM.min(able) {
                self.complete(task.order.id, failure);
            }
        }
        self.assign_tasks(now);
    }

    /// Takes back a task whose environment the actor has another copy of, and gives it no more such.
    pub fn exclude(&mut self, actor_id: u64, task: &RolloutTask, reason: String, now: Instant) {
        if let Some((actor, requirement)) =
            self.actors.get_mut(&actor_id).zip(task.order.run.requirement.as_ref())
        {
            actor.misfits.insert(requirement.behaviour.clone(), reason);
        }
        self.decline(actor_id, task, None, now);
    }

    /// Says why none of the connected actors can play an environment in Python, if none can.
    pub fn obstacle(&self, requirement: &EnvRequirement) -> Option<String> {
        if self.actors.values().any(|actor| actor.meets(Some(requirement))) {
            return None;
        }
        let misfit = self.actors.values().find_map(|it| it.misfits.get(&requirement.behaviour));
        let module = requirement.module();
        let advice = || format!("start `brink actor --env {module}` from the Python package");
        Some(misfit.cloned().unwrap_or_else(advice))
    }

    /// Hands late tasks out again. A late task also stays with its actor, which may yet answer
    /// first, and which gets no more tasks until it does.
    pub fn tick(&mut self, now: Instant) {
        let mut late = Vec::new();
        for actor in self.actors.values_mut() {
            let on_time = actor.in_flight.iter_mut().filter(|sent| !sent.is_late);
            for sent in on_time.filter(|sent| now > sent.deadline) {
                sent.is_late = true;
                late.push(sent.task.clone());
            }
            actor.is_paused = actor.in_flight.iter().any(|sent| sent.is_late);
        }
        for task in late {
            self.orders.entry(task.order.id).and_modify(|pending| _ = pending.delays.add(now));
            self.reissue(&task);
        }
        self.assign_tasks(now);
    }

    fn assign_tasks(&mut self, now: Instant) {
        for pending in self.orders.values_mut().filter(|pending| !pending.waiting.is_empty()) {
            loop {
                let requirement = pending.order.run.requirement.as_ref();
                let actors = self.actors.values_mut();
                let actors = actors.filter(|actor| actor.has_room() && actor.meets(requirement));
                let load = |actor: &&mut ActorConnection| {
                    (actor.in_flight.len() / actor.threads, actor.last_task_id)
                };
                let Some(actor) = actors.min_by_key(load) else { break };
                let task_size = pending.order.task_size(self.threads);
                let Some(episodes) = pending.take(task_size) else {
                    break;
                };
                self.last_id += 1;
                let task = RolloutTask { id: self.last_id, order: pending.order.clone(), episodes };
                // The estimate is generous, since the task may queue behind another, and on a
                // slower machine. The time-out doubles with each delay (exponential back-off), so a
                // slow episode does not end up on every actor.
                let episode_time = pending.order.episode_time();
                let allowance = episode_time.map_or(SLACK, |time| time * 8 * task.count() as u32);
                let deadline = now + (SLACK + allowance) * (1 << pending.delays.count.min(16));
                actor.last_task_id = task.id;
                actor.in_flight.push(InFlightTask { task: task.clone(), deadline, is_late: false });
                // If the receiver is gone, the actor is about to leave, which takes the task back.
                let _ = actor.task_sender.send(task);
            }
        }
    }

    fn take_back(&mut self, actor_id: u64, task: &RolloutTask) -> Option<InFlightTask> {
        let in_flight = &mut self.actors.get_mut(&actor_id)?.in_flight;
        let position = in_flight.iter().position(|sent| sent.task.id == task.id)?;
        Some(in_flight.swap_remove(position))
    }

    fn reissue(&mut self, task: &RolloutTask) {
        if let Some(pending) = self.orders.get_mut(&task.order.id) {
            pending.waiting.push_front(task.episodes.clone());
            self.reissued += 1;
        }
    }

    fn complete(&mut self, order_id: u64, failure: Option<String>) {
        let Some(PendingOrder { episodes, result_sender, .. }) = self.orders.remove(&order_id)
        else {
            return;
        };
        let _ = result_sender.send(match failure {
            Some(cause) => Err(Halt::Failed(cause)),
            None => Ok(episodes.into_iter().flatten().collect()),
        });
    }
}

#[cfg(test)]
mod tests;
