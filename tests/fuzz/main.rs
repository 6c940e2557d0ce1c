//! Seeded mutation of everything that Brink decodes. Each case changes a valid input, makes its
//! checksum good again, and uses whatever is accepted: none may panic or ask for too much memory.
//!
//! `BRINK_FUZZ_CASES=FIRST..END` runs those cases of each target in place of the first few.
#![cfg(test)]

mod checkpoints;
mod csv_files;
mod mutation;
mod policies;
mod wire;

use std::alloc::{GlobalAlloc, Layout, System};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use brink_common::RunSpec;
use brink_common::random::Rng;
use brink_experiment::Catalog;
use brink_rl::Job;
use serde_json::{Value, json};

/// The inputs are only kilobytes long. Beyond this total an allocation fails and aborts the tests.
const MAX_ALLOCATED_BYTES: usize = 1 << 30;

/// An allocator that counts the bytes in use.
struct BoundedAllocator(AtomicUsize);

#[allow(unsafe_code)]
// SAFETY: every call goes to the system's allocator unchanged, or fails by returning null.
unsafe impl GlobalAlloc for BoundedAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if self.0.fetch_add(layout.size(), Relaxed) + layout.size() > MAX_ALLOCATED_BYTES {
            self.0.fetch_sub(layout.size(), Relaxed);
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promises hold for `System` too.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `alloc` got the pointer from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: BoundedAllocator = BoundedAllocator(AtomicUsize::new(0));

/// Runs the cases of one target. `case` returns whether its input was accepted. Unless both
/// accepted and refused inputs are common, the mutations test too little.
fn fuzz(default_cases: u64, mut case: impl FnMut(&mut Rng) -> bool) {
    let cases = std::env::var("BRINK_FUZZ_CASES").map_or(0..default_cases, |range| {
        let (first, end) = range.split_once("..").expect("write FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let mut accepted = 0;
    let mut refused = 0;
    let mut failed = Vec::new();
    for number in cases.clone() {
        match catch_unwind(AssertUnwindSafe(|| case(&mut Rng::new(&[number])))) {
            Ok(true) => accepted += 1,
            Ok(false) => refused += 1,
            Err(_) => failed.push(number),
        }
    }
    println!("cases {cases:?}: {refused} refused, {accepted} accepted and used");
    assert!(
        failed.is_empty(),
        "{} cases failed, first {:?}",
        failed.len(),
        &failed[..failed.len().min(20)]
    );
    assert!(cases.count() < 100 || usize::min(refused, accepted) * 20 > refused + accepted);
}

/// Returns tiny jobs of every family, on both scenarios. Each trains on six episodes, one at a
/// time.
fn jobs() -> Vec<Arc<Job>> {
    let job = |kind: &str, algorithm: &str, method_keys: Value| {
        let agents = if kind == "noma" { "scenario.devices" } else { "scenario.users" };
        let mut settings = json!({
            "scenario.kind": kind, agents: 3, "scenario.slots": 4,
            "method.algorithm": algorithm, "method.episodes": 6, "method.episodes_per_update": 1,
            "method.actor_hidden": [5, 7], "evaluation.episodes": 1,
            "evaluation.periodic_episodes": 1,
        });
        settings.as_object_mut().unwrap().extend(method_keys.as_object().unwrap().clone());
        if algorithm != "iql" {
            settings["method.critic_hidden"] = json!([5]);
        }
        let spec = RunSpec { settings: serde_json::from_value(settings).unwrap(), seed: 1 };
        Arc::new(Catalog::default().job(&spec).unwrap())
    };
    let ppo = || json!({"method.epochs": 1, "method.minibatches": 2, "method.policy_lag": 1});
    let replay = || json!({"method.steps_per_update": 2, "method.batch_slots": 8});
    vec![
        job("noma", "mr-mappo", ppo()),
        job("noma", "mr-mappo-plus", ppo()),
        job("ucmec", "ippo", ppo()),
        job("ucmec", "mr-mappo", ppo()),
        job("noma", "maddpg", replay()),
        job("ucmec", "matd3", replay()),
        job("ucmec", "iql", replay()),
    ]
}

/// Training may stop on numbers that overflow. Any other cause is a panic that it caught.
#[track_caller]
fn assert_is_overflow(cause: &str) {
    assert!(cause.contains("not finite") || cause.contains("not all finite"), "{cause}");
}
