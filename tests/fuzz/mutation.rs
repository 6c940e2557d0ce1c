//! Changes to bytes, to JSON, and to a file of tensors behind its checksum.

use std::collections::BTreeMap;

use brink_common::random::Rng;
use brink_rl::tensors::{Format, Tensors};
use serde_json::{Value, json};

pub const COUNTS: [u64; 14] =
    [0, 1, 2, 3, 4, 5, 7, 64, 255, 65_536, (1 << 27) - 1, 1 << 32, 1 << 63, u64::MAX];
const FLOATS: [f32; 12] =
    [0.0, -1.0, 0.5, 2.0, 9.0, 1e6, 1e30, -1e30, f32::MAX, 1e-45, f32::INFINITY, f32::NAN];
const WORDS: [&str; 14] = [
    "",
    "/",
    "observation",
    "noma",
    "ucmec",
    "relu",
    "independent",
    "iql",
    "master",
    "full",
    "sign",
    "index",
    "root",
    "../x",
];

pub fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.below(items.len())]
}

/// Drops, repeats or swaps an item.
pub fn list<T: Clone>(rng: &mut Rng, items: &mut Vec<T>) {
    let [a, b] = [(); 2].map(|()| rng.below(items.len()));
    match rng.below(5) {
        _ if items.is_empty() => {}
        0 => items.truncate(a),
        1 => drop(items.remove(a)),
        2 => items.insert(a, items[b].clone()),
        3 => items[a] = items[b].clone(),
        _ => items.swap(a, b),
    }
}

pub fn bytes(rng: &mut Rng, bytes: &mut Vec<u8>) {
    // Headers come first.
    let reach = if rng.below(2) == 0 { bytes.len() } else { bytes.len().min(200) };
    match (rng.below(3), bytes.get_mut(rng.below(reach))) {
        (0, Some(byte)) => *byte ^= 1 << rng.below(8),
        (1, Some(byte)) => *byte = *pick(rng, b"\0\x01\x7f\x80\xff\",;\t\r\n.-e9"),
        _ => list(rng, bytes),
    }
}

pub fn floats(rng: &mut Rng, values: &mut [f32]) {
    let (value, start) = (*pick(rng, &FLOATS), rng.below(values.len()));
    let count = *pick(rng, &[1, 1, usize::MAX]);
    values.iter_mut().skip(start).take(count).for_each(|place| *place = value);
}

/// Returns a list's length before and after, if it is a list that has changed.
fn json(rng: &mut Rng, value: &mut Value) -> Option<(usize, usize)> {
    match value {
        Value::Object(fields) if !fields.is_empty() && rng.below(16) > 0 => {
            let key = fields.keys().nth(rng.below(fields.len())).unwrap().clone();
            if rng.below(16) > 0 {
                return json(rng, &mut fields[&key]);
            }
            fields.remove(&key);
        }
        Value::Array(items) if items.is_empty() || rng.below(3) == 0 => {
            let before = items.len();
            list(rng, items);
            return Some((before, items.len()));
        }
        Value::Array(items) => {
            let index = rng.below(items.len());
            return json(rng, &mut items[index]);
        }
        Value::Number(_) if rng.below(5) > 0 => *value = json!(pick(rng, &COUNTS)),
        Value::String(_) => *value = json!(pick(rng, &WORDS)),
        Value::Bool(truth) => *truth ^= true,
        _ => {
            let odd = [
                json!(-1),
                json!(0.5),
                json!(1e300),
                json!(null),
                json!([]),
                json!({"column": 9, "is_zero": true}),
            ];
            *value = pick(rng, &odd).clone();
        }
    }
    None
}

/// A policy, a checkpoint or a replay segment, opened up.
#[derive(Clone)]
pub struct Opened {
    format: Format,
    pub header: Value,
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl Opened {
    pub fn new(kind: &'static str, file: &[u8]) -> Self {
        let format = Format { kind, version: 1 };
        let (header, all) = Tensors::from_bytes(format, file).unwrap();
        let length = u64::from_le_bytes(file[..8].try_into().unwrap()) as usize;
        let listed: BTreeMap<String, Value> = serde_json::from_slice(&file[8..][..length]).unwrap();
        let tensor = |(name, entry): (String, Value)| {
            let shape: Vec<usize> = serde_json::from_value(entry["shape"].clone()).ok()?;
            let values = all.get(&name, &shape).ok()?.to_vec();
            Some((name, (shape, values)))
        };
        Self { format, header, tensors: listed.into_iter().filter_map(tensor).collect() }
    }

    pub fn sealed(&self) -> Vec<u8> {
        let mut all = Tensors::default();
        for (name, (shape, values)) in self.tensors.clone() {
            all.insert(name, shape, values);
        }
        all.to_bytes(self.format, &self.header)
    }

    /// Changes sizes in the header and in the tensors alike, so that the two still agree.
    pub fn resize(&mut self, from: usize, to: usize) {
        fn replace(value: &mut Value, from: usize, to: usize) {
            match value {
                Value::Object(fields) => {
                    // The seed and the episodes' numbers are no sizes.
                    let sizes =
                        fields.iter_mut().filter(|(key, _)| !["seed", "first"].contains(&&key[..]));
                    sizes.for_each(|(_, field)| replace(field, from, to));
                }
                Value::Array(items) => items.iter_mut().for_each(|item| replace(item, from, to)),
                _ if *value == from => *value = to.into(),
                _ => {}
            }
        }
        replace(&mut self.header, from, to);
        self.resize_tensors(from, to);
    }

    fn resize_tensors(&mut self, from: usize, to: usize) {
        // A trajectory has one view more than it has slots.
        for (name, (shape, values)) in &mut self.tensors {
            let has_views =
                ["observations", "states", "active"].iter().any(|end| name.ends_with(end));
            for (axis, size) in shape.iter_mut().enumerate() {
                let extra = usize::from(has_views && axis == 0);
                *size = if *size == from + extra { to + extra } else { *size };
            }
            values.resize(shape.iter().product(), 1.0);
        }
    }

    /// One to three changes; now and then they go to the sealed file's bytes instead.
    pub fn mutated(&self, rng: &mut Rng) -> Vec<u8> {
        let mut copy = self.clone();
        for _ in 0..=*pick(rng, &[0, 0, 1, 2]) {
            let name =
                copy.tensors.keys().nth(rng.below(copy.tensors.len())).cloned().unwrap_or_default();
            match (rng.below(10), copy.tensors.get_mut(&name)) {
                (0..2, Some((_, values))) => floats(rng, values),
                (2, _) if rng.below(4) == 0 => drop(copy.tensors.remove(&name)),
                (2..4, _) => copy.resize(1 + rng.below(7), rng.below(9)),
                _ => {
                    if let Some((from, to)) =
                        json(rng, &mut copy.header).filter(|_| rng.below(2) == 0)
                    {
                        copy.resize_tensors(from, to);
                    }
                }
            }
        }
        let mut file = copy.sealed();
        if rng.below(10) == 0 {
            bytes(rng, &mut file);
        }
        file
    }
}
