//! Curves as a TensorBoard event file: `Event` messages in TFRecord framing.

use brink_common::LearningCurve;
use prost::Message;

use crate::records::unix_seconds;

/// TensorBoard itself keeps 1000 points of a curve; the CSV files have them all.
const MAX_POINTS: usize = 500;

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    value: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

/// Encodes each curve's metrics as `group/name`, against training episodes.
pub(crate) fn events(curves: &[(&str, &LearningCurve)]) -> Vec<u8> {
    let mut file = Vec::new();
    let wall_time = unix_seconds() as f64;
    let file_version = Some("brain.Event:2".to_string());
    append(&mut file, &Event { wall_time, file_version, ..Event::default() });
    for (group, curve) in curves {
        let tags: Vec<_> = curve.names.iter().map(|name| format!("{group}/{name}")).collect();
        let rows: Vec<_> = curve.rows().collect();
        for window in rows.chunks(rows.len().div_ceil(MAX_POINTS).max(1)) {
            let scalar = |(column, tag): (usize, &String)| {
                let total: f32 = window.iter().map(|(_, values)| values[column]).sum();
                Scalar { tag: tag.clone(), simple_value: Some(total / window.len() as f32) }
            };
            let summary = Some(Summary { value: tags.iter().enumerate().map(scalar).collect() });
            let ((_, episodes), _) = window[window.len() - 1];
            append(
                &mut file,
                &Event { wall_time, step: episodes as i64, file_version: None, summary },
            );
        }
    }
    file
}

/// Appends one TFRecord: the message's length and then the message, each with its masked CRC-32C.
fn append(file: &mut Vec<u8>, event: &Event) {
    let message = event.encode_to_vec();
    for part in [&(message.len() as u64).to_le_bytes()[..], &message] {
        let masked_crc = crc32c::crc32c(part).rotate_right(15).wrapping_add(0xa282_ead8);
        file.extend(part);
        file.extend(masked_crc.to_le_bytes());
    }
}
