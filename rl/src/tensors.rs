//! The container of policies and checkpoints: a safetensors file with a JSON header, a format
//! version and a checksum.

use std::collections::{BTreeMap, HashMap};

use brink_nn::{Architecture, Weights};
use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const METADATA_KEY: &str = "brink";
const CHECKSUM: &str = "sha256";

/// The kind of thing that a file holds, and the version of its layout that this build reads and
/// writes.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub kind: &'static str,
    pub version: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("is damaged: {0}")]
    Damaged(String),
    #[error("is missing")]
    Missing,
    #[error("is in {kind} format {found}, and this Brink reads up to {known}: upgrade Brink")]
    Newer { kind: &'static str, found: u32, known: u32 },
    #[error("holds a {found}, not a {wanted}")]
    OtherKind { found: String, wanted: &'static str },
}

fn damaged(reason: impl ToString) -> ReadError {
    ReadError::Damaged(reason.to_string())
}

#[derive(Serialize, Deserialize)]
struct Envelope<H> {
    kind: String,
    format: u32,
    header: H,
}

#[derive(Clone, Debug, PartialEq)]
struct Tensor {
    shape: Vec<usize>,
    values: Vec<f32>,
}

/// The tensors of one file, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tensors(BTreeMap<String, Tensor>);

impl Tensors {
    pub fn insert(&mut self, name: impl Into<String>, shape: Vec<usize>, values: Vec<f32>) {
        self.0.insert(name.into(), Tensor { shape, values });
    }

    pub fn get(&self, name: &str, shape: &[usize]) -> Result<&[f32], ReadError> {
        match self.0.get(name) {
            Some(tensor) if tensor.shape == shape => Ok(&tensor.values),
            Some(Tensor { shape: found, .. }) => {
                Err(damaged(format!("`{name}` is {found:?}, not {shape:?}")))
            }
            None => Err(damaged(format!("`{name}` is missing"))),
        }
    }

    /// Inserts each tensor of the stack as `prefix.name`, with the networks as its first dimension.
    pub fn insert_weights(&mut self, prefix: &str, weights: &Weights) {
        for spec in weights.architecture().tensors() {
            let networks = 0..weights.networks();
            let parts: Vec<_> =
                networks.map(|network| &weights.parameters(network)[spec.range.clone()]).collect();
            let shape = [&[parts.len()], &spec.shape[..]].concat();
            self.insert(format!("{prefix}.{}", spec.name), shape, parts.concat());
        }
    }

    /// Reads back a stack that [`Self::insert_weights`] inserted.
    pub fn weights(
        &self,
        prefix: &str,
        architecture: &Architecture,
        networks: usize,
    ) -> Result<Weights, ReadError> {
        // Everything is found first, so that a header alone cannot make this allocate.
        let mut found = Vec::new();
        for spec in architecture.tensors() {
            let shape = [&[networks], &spec.shape[..]].concat();
            found.push((self.get(&format!("{prefix}.{}", spec.name), &shape)?, spec.range));
        }
        let mut weights = Weights::zeros(architecture, networks);
        for (values, range) in found {
            for (network, part) in values.chunks(range.len().max(1)).enumerate() {
                weights.parameters_mut(network)[range.clone()].copy_from_slice(part);
            }
        }
        Ok(weights)
    }

    /// Returns the name of a tensor that holds NaN or an infinity.
    pub fn non_finite(&self) -> Option<&str> {
        let mut tensors = self.0.iter();
        tensors.find(|(_, tensor)| !brink_nn::all_finite(&tensor.values)).map(|(name, _)| &name[..])
    }

    pub fn to_bytes(&self, format: Format, header: &impl Serialize) -> Vec<u8> {
        let envelope = Envelope { kind: format.kind.to_string(), format: format.version, header };
        let metadata = serde_json::to_string(&envelope).expect("a header is plain data");
        let checksum = self.checksum(&metadata);
        let views = (self.0.iter())
            .map(|(name, Tensor { shape, values })| {
                (
                    &name[..],
                    TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values)),
                )
            })
            .chain([(CHECKSUM, TensorView::new(Dtype::U8, vec![checksum.len()], &checksum))])
            .map(|(name, view)| (name, view.expect("a tensor fits its shape")));
        safetensors::serialize(views, Some(HashMap::from([(METADATA_KEY.to_string(), metadata)])))
            .expect("the header is far below the format's limit")
    }

    pub fn from_bytes<H: DeserializeOwned>(
        format: Format,
        bytes: &[u8],
    ) -> Result<(H, Self), ReadError> {
        let (_, contents) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
        let metadata = (contents.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY)))
            .ok_or_else(|| damaged("it has no Brink header"))?;
        let envelope: Envelope<serde_json::Value> =
            serde_json::from_str(metadata).map_err(damaged)?;
        let Format { kind, version } = format;
        if envelope.kind == kind && envelope.format > version {
            return Err(ReadError::Newer { kind, found: envelope.format, known: version });
        }
        let file = SafeTensors::deserialize(bytes).map_err(damaged)?;
        let mut tensors = Self::default();
        for (name, view) in file.iter().filter(|(_, view)| view.dtype() == Dtype::F32) {
            let numbers = view.data().as_chunks().0.iter().copied().map(f32::from_le_bytes);
            tensors.insert(name, view.shape().to_vec(), numbers.collect());
        }
        if file.tensor(CHECKSUM).map_err(damaged)?.data() != tensors.checksum(metadata) {
            return Err(damaged("its checksum does not match"));
        }
        if envelope.kind != kind {
            return Err(ReadError::OtherKind { found: envelope.kind, wanted: kind });
        }
        Ok((serde_json::from_value(envelope.header).map_err(damaged)?, tensors))
    }

    fn checksum(&self, metadata: &str) -> [u8; 32] {
        let mut hasher = Sha256::new_with_prefix(metadata);
        for (name, Tensor { values, .. }) in &self.0 {
            hasher.update(name);
            hasher.update(bytemuck::cast_slice::<_, u8>(values));
        }
        hasher.finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: Format = Format { kind: "sample", version: 1 };

    fn sample() -> Tensors {
        let mut tensors = Tensors::default();
        tensors.insert("a", vec![2, 2], vec![1.0, 2.0, 3.0, 4.0]);
        tensors.insert("b", vec![1], vec![-0.5]);
        tensors
    }

    #[test]
    fn no_cut_or_flipped_bit_yields_other_contents() {
        let bytes = sample().to_bytes(FORMAT, &17);
        assert_eq!(Tensors::from_bytes(FORMAT, &bytes), Ok((17, sample())));
        for index in 0..bytes.len() {
            assert!(Tensors::from_bytes::<u32>(FORMAT, &bytes[..index]).is_err());
            for bit in 0..8 {
                let mut flipped = bytes.clone();
                flipped[index] ^= 1 << bit;
                if let Ok(read) = Tensors::from_bytes(FORMAT, &flipped) {
                    assert_eq!(read, (17, sample()), "byte {index}, bit {bit}");
                }
            }
        }
    }

    #[test]
    fn a_newer_format_and_another_kind_are_named() {
        let read = |written| {
            let bytes = sample().to_bytes(written, &17);
            Tensors::from_bytes::<u32>(FORMAT, &bytes).unwrap_err().to_string()
        };
        assert!(read(Format { version: 2, ..FORMAT }).starts_with("is in sample format 2"));
        assert_eq!(read(Format { kind: "map", ..FORMAT }), "holds a map, not a sample");
    }
}
