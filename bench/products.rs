//! Times the `gemm` crate alone. Reads `[[rows, depth, columns, layout], …]` as JSON from its
//! argument, and prints the seconds that each product takes at best.

use std::time::Instant;

/// Which operand is read transposed: none going forward, the left for a weight's gradient, and the
/// right for an input's.
#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Layout {
    Forward,
    Weights,
    Inputs,
}

fn seconds((rows, depth, columns, layout): (usize, usize, usize, Layout)) -> f64 {
    let (a, b) = (vec![0.5f32; rows * depth], vec![0.25f32; depth * columns]);
    let mut product = vec![0.0f32; rows * columns];
    let strides = |is_transposed, height: usize, width: usize| match is_transposed {
        true => (height as isize, 1),
        false => (1, width as isize),
    };
    let (a_column, a_row) = strides(layout == Layout::Weights, rows, depth);
    let (b_column, b_row) = strides(layout == Layout::Inputs, depth, columns);
    let repeats = (100_000_000 / (rows * depth * columns)).clamp(1, 200);
    let time = |_| {
        let start = Instant::now();
        for _ in 0..repeats {
            #[allow(unsafe_code)]
            // SAFETY: each pointer comes from a vector of just the size that its strides span.
            unsafe {
                let (out, width, alone) =
                    (product.as_mut_ptr(), columns as isize, gemm::Parallelism::None);
                let (a, b) = (a.as_ptr(), b.as_ptr());
                gemm::gemm(
                    rows, columns, depth, out, 1, width, false, a, a_column, a_row, b, b_column,
                    b_row, 1.0, 1.0, false, false, false, alone,
                );
            }
        }
        start.elapsed().as_secs_f64() / repeats as f64
    };
    (0..7).map(time).fold(f64::INFINITY, f64::min)
}

fn main() -> anyhow::Result<()> {
    let shapes: Vec<_> = serde_json::from_str(&std::env::args().nth(1).unwrap_or_default())?;
    println!("{}", serde_json::Value::from_iter(shapes.into_iter().map(seconds)));
    Ok(())
}
