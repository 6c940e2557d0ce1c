//! Mutations of bytes, of JSON, and of a file of tensors, whose checksum is then recomputed.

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
pub fn mutate_list<T: Clone>(rng: &mut Rng, items: &mut Vec<T>) {
    let target = rng.below(items.len());
    let source = rng.below(items.len());
    match rng.below(5) {
        _ if items.is_empty() => {}
        0 => items.truncate(target),
        1 => drop(items.remove(target)),
        2 => items.insert(target, items[source].clone()),
        3 => items[target] = items[source].clone(),
        _ => items.swap(target, source),
    }
}

/// Flips a bit, replaces a byte, or drops, repeats or swaps bytes.
pub fn mutate_bytes(rng: &mut Rng, bytes: &mut Vec<u8>) {
    // Half of the cases aim at the first bytes, where the header is.
    let limit = if rng.below(2) == 0 { bytes.len() } else { bytes.len().min(200) };
    match (rng.below(3), bytes.get_mut(rng.below(limit))) {
        (0, Some(byte)) => *byte ^= 1 << rng.below(8),
        (1, Some(byte)) => *byte = *pick(rng, b"\0\x01\x7f\x80\xff\",;\t\r\n.-e9"),
        _ => mutate_list(rng, bytes),
    }
}

/// Overwrites one value, or all from one onwards, with an awkward number.
pub fn mutate_floats(rng: &mut Rng, values: &mut [f32]) {
    let value = *pick(rng, &FLOATS);
    let start = rng.below(values.len());
    let count = *pick(rng, &[1, 1, usize::MAX]);
    values.iter_mut().skip(start).take(count).for_each(|element| *element = value);
}

/// The length of a list before and after a mutation.
struct LengthChange {
    from: usize,
    to: usize,
}

/// Mutates one place in a JSON value. If that place is a list, this returns its change of length.
fn mutate_json(rng: &mut Rng, value: &mut Value) -> Option<LengthChange> {
    match value {
        Value::Object(fields) if !fields.is_empty() && rng.below(16) > 0 => {
            let key = fields.keys().nth(rng.below(fields.len())).unwrap().clone();
            if rng.below(16) > 0 {
                return mutate_json(rng, &mut fields[&key]);
            }
            fields.remove(&key);
        }
        Value::Array(items) if items.is_empty() || rng.below(3) == 0 => {
            let before = items.len();
            mutate_list(rng, items);
            return Some(LengthChange { from: before, to: items.len() });
        }
        Value::Array(items) => {
            let index = rng.below(items.len());
            return mutate_json(rng, &mut items[index]);
        }
        Value::Number(_) if rng.below(5) > 0 => *value = json!(pick(rng, &COUNTS)),
        Value::String(_) => *value = json!(pick(rng, &WORDS)),
        Value::Bool(truth) => *truth ^= true,
        _ => {
            let other_values = [
                json!(-1),
                json!(0.5),
                json!(1e300),
                json!(null),
                json!([]),
                json!({"column": 9, "is_zero": true}),
            ];
            *value = pick(rng, &other_values).clone();
        }
    }
    None
}

#[derive(Clone)]
pub struct Tensor {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

/// A policy, a checkpoint or a replay segment, decoded so that it can be changed.
#[derive(Clone)]
pub struct TensorFile {
    format: Format,
    pub header: Value,
    pub tensors: BTreeMap<String, Tensor>,
}

impl TensorFile {
    pub fn new(kind: &'static str, file: &[u8]) -> Self {
        let format = Format { kind, version: if kind == "policy" { 2 } else { 1 } };
        let (header, tensors) = Tensors::from_bytes(format, file).unwrap();
        let length = u64::from_le_bytes(file[..8].try_into().unwrap()) as usize;
        let listed: BTreeMap<String, Value> = serde_json::from_slice(&file[8..][..length]).unwrap();
        let tensor = |(name, entry): (String, Value)| {
            let shape: Vec<usize> = serde_json::from_value(entry["shape"].clone()).ok()?;
            let values = tensors.get(&name, &shape).ok()?.to_vec();
            Some((name, Tensor { shape, values }))
        };
        Self { format, header, tensors: listed.into_iter().filter_map(tensor).collect() }
    }

    /// Encodes the file with a valid checksum.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut tensors = Tensors::default();
        for (name, Tensor { shape, values }) in self.tensors.clone() {
            tensors.insert(name, shape, values);
        }
        tensors.to_bytes(self.format, &self.header)
    }

    /// Changes sizes in the header and in the tensors alike, so that the two still agree.
    pub fn resize(&mut self, from: usize, to: usize) {
        fn replace(value: &mut Value, from: usize, to: usize) {
            match value {
                Value::Object(fields) => {
                    // The seed and the episodes' numbers are not sizes.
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
        // A trajectory also holds what is observed after its last slot.
        for (name, Tensor { shape, values }) in &mut self.tensors {
            let has_final_step =
                ["observations", "states", "active"].iter().any(|end| name.ends_with(end));
            for (axis, size) in shape.iter_mut().enumerate() {
                let extra = usize::from(has_final_step && axis == 0);
                *size = if *size == from + extra { to + extra } else { *size };
            }
            values.resize(shape.iter().product(), 1.0);
        }
    }

    /// Returns the file after one to three mutations. Now and then its encoded bytes are mutated
    /// too.
    pub fn mutated(&self, rng: &mut Rng) -> Vec<u8> {
        let mut copy = self.clone();
        for _ in 0..=*pick(rng, &[0, 0, 1, 2]) {
            let name =
                copy.tensors.keys().nth(rng.below(copy.tensors.len())).cloned().unwrap_or_default();
            match (rng.below(10), copy.tensors.get_mut(&name)) {
                (0..2, Some(Tensor { values, .. })) => mutate_floats(rng, values),
                (2, _) if rng.below(4) == 0 => drop(copy.tensors.remove(&name)),
                (2..4, _) => copy.resize(1 + rng.below(7), rng.below(9)),
                _ => {
                    if let Some(LengthChange { from, to }) =
                        mutate_json(rng, &mut copy.header).filter(|_| rng.below(2) == 0)
                    {
                        copy.resize_tensors(from, to);
                    }
                }
            }
        }
        let mut file = copy.to_bytes();
        if rng.below(10) == 0 {
            mutate_bytes(rng, &mut file);
        }
        file
    }
}
