//! The native back end against finite differences and textbook formulas.

use brink_common::random::Rng;
use brink_nn::Weights;
use brink_nn::{
    Activation, Adam, Architecture, Array, Backend, Native, Network, Part, TrainingState,
};

fn normals(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.normal() as f32).collect()
}

fn random_weights(activation: Activation, hidden: &[usize], rng: &mut Rng) -> Weights {
    let architecture = Architecture {
        inputs: 5,
        hidden: hidden.to_vec(),
        activation,
        outputs: 3,
        constants: 2,
        is_recurrent: false,
    };
    let mut weights = Weights::zeros(&architecture, 1);
    weights.parameters_mut(0).fill_with(|| 0.3 * rng.normal() as f32);
    weights
}

/// Σ outputs · `grad_output`, in double precision and straight from the documented layout.
fn loss(
    architecture: &Architecture,
    parameters: &[f64],
    inputs: &[f64],
    grad_output: &[f32],
) -> f64 {
    let tensors = architecture.tensors();
    let tensor = |index: usize| &parameters[tensors[index].range.clone()];
    let row_loss = |(row, by): (&[f64], &[f32])| {
        let mut units = row.to_vec();
        for (layer, &width) in architecture.hidden.iter().enumerate() {
            let unit = |j: usize| {
                let weights = tensor(2 * layer)[j..].iter().step_by(width);
                let sum = weights.zip(&units).map(|(w, x)| w * x).sum::<f64>();
                match architecture.activation {
                    Activation::Tanh => libm::tanh(sum + tensor(2 * layer + 1)[j]),
                    Activation::Relu => (sum + tensor(2 * layer + 1)[j]).max(0.0),
                }
            };
            units = (0..width).map(unit).collect();
        }
        let head = 2 * architecture.hidden.len();
        let outputs = tensor(head).chunks(units.len()).zip(tensor(head + 1));
        let outputs = outputs
            .map(|(row, bias)| row.iter().zip(&units).map(|(w, x)| w * x).sum::<f64>() + bias);
        outputs
            .chain(tensor(head + 2).to_vec())
            .zip(by)
            .map(|(y, &by)| y * f64::from(by))
            .sum::<f64>()
    };
    inputs
        .chunks(architecture.inputs)
        .zip(grad_output.chunks(architecture.width()))
        .map(row_loss)
        .sum()
}

fn assert_slopes(found: &[f32], at: &[f64], rng: &mut Rng, loss: impl Fn(&[f64]) -> f64) {
    let last = at.len() - 1;
    for index in (0..25).map(|_| rng.below(at.len())).chain([0, last - 2, last]) {
        let moved = |by: f64| {
            let mut point = at.to_vec();
            point[index] += by;
            loss(&point)
        };
        let slope = (moved(1e-7) - moved(-1e-7)) / 2e-7;
        let error = (f64::from(found[index]) - slope).abs();
        assert!(error < 5e-4 * (1.0 + slope.abs()), "at {index}: {} against {slope}", found[index]);
    }
}

#[test]
fn outputs_and_gradients_agree_with_finite_differences() {
    let mut rng = Rng::new(&[1]);
    let widen = |values: &[f32]| values.iter().copied().map(f64::from).collect::<Vec<_>>();
    for (activation, hidden, rows) in [
        (Activation::Tanh, &[32, 19][..], 1),
        (Activation::Tanh, &[20, 33, 7], 65),
        (Activation::Relu, &[17, 16], 600),
        (Activation::Tanh, &[4], 9000),
    ] {
        let weights = random_weights(activation, hidden, &mut rng);
        let architecture = weights.architecture().clone();
        let inputs = normals(&mut rng, rows * 5);
        let grad_output = normals(&mut rng, rows * 5);
        let parameters = widen(weights.parameters(0));
        let point = widen(&inputs);
        let mut network = Native.network(TrainingState::untrained(weights));
        let inputs = Native.upload(inputs, 5);
        let by = Native.upload(grad_output.clone(), 5);

        let outputs = network.forward(inputs.clone());
        let exact = loss(&architecture, &parameters, &point, &grad_output);
        let found = f64::from((outputs * &by).sum().download()[0]);
        assert!((found - exact).abs() < 1e-4 * (1.0 + exact.abs()), "{found} against {exact}");
        let predicted = f64::from((network.predict(&inputs) * &by).sum().download()[0]);
        assert!((predicted - exact).abs() < 1e-4 * (1.0 + exact.abs()));

        network.backward(&by);
        assert_slopes(
            network.download(Part::Gradient).parameters(0),
            &parameters,
            &mut rng,
            |at| loss(&architecture, at, &point, &grad_output),
        );
        assert_slopes(&network.input_gradient(&by).download(), &point, &mut rng, |at| {
            loss(&architecture, &parameters, at, &grad_output)
        });
    }
}

#[test]
fn threads_change_no_bit_of_a_gradient() {
    let gradient_on = |threads| {
        let mut rng = Rng::new(&[2]);
        let weights = random_weights(Activation::Tanh, &[48, 48], &mut rng);
        let mut network = Native.network(TrainingState::untrained(weights));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let outputs = network.forward(Native.upload(normals(&mut rng, 5 * 3001), 5));
            network.backward(&outputs);
        });
        network.download(Part::Gradient)
    };
    assert_eq!(gradient_on(1), gradient_on(7));
}

#[test]
fn adam_follows_the_textbook_with_the_gradient_clipped() {
    let mut rng = Rng::new(&[3]);
    let weights = random_weights(Activation::Tanh, &[8], &mut rng);
    let mut expected: Vec<_> =
        weights.parameters(0).iter().map(|&p| [p.into(), 0.0, 0.0]).collect();
    let mut network = Native.network(TrainingState::untrained(weights));
    let adam =
        Adam { learning_rate: 0.01, betas: [0.9, 0.999], epsilon: 1e-3, max_gradient_norm: 0.5 };
    for step in 1..=10 {
        let outputs = network.forward(Native.upload(normals(&mut rng, 20), 5));
        network.backward(&(outputs * if step % 2 == 0 { 1.0 } else { 0.01 }));
        let gradient = network.download(Part::Gradient).parameters(0).to_vec();
        let norm = gradient.iter().map(|&g| f64::from(g * g)).sum::<f64>().sqrt();
        assert_eq!(norm > 0.5, step % 2 == 0, "both sides of the limit are meant to be tried");
        for ([parameter, m, v], g) in expected.iter_mut().zip(gradient) {
            let g = f64::from(g) * (0.5 / norm).min(1.0);
            *m = 0.9 * *m + 0.1 * g;
            *v = 0.999 * *v + 0.001 * g * g;
            let unbias = |moment: f64, beta| moment / (1.0 - libm::pow(beta, step as f64));
            *parameter -= 0.01 * unbias(*m, 0.9) / (unbias(*v, 0.999).sqrt() + 1e-3);
        }
        network.step(adam.step(step));
    }
    for (found, [wanted, ..]) in
        network.download(Part::Parameters).parameters(0).iter().zip(expected)
    {
        assert!((f64::from(*found) - wanted).abs() < 1e-5);
    }
}

#[test]
fn polyak_averaging_moves_a_fraction_of_the_way() {
    let mut rng = Rng::new(&[4]);
    let [from, to] = [(); 2].map(|()| random_weights(Activation::Relu, &[3], &mut rng));
    let mut network = Native.network(TrainingState::untrained(from.clone()));
    network.polyak_update(&Native.network(TrainingState::untrained(to.clone())), 0.25);
    for (index, found) in network.download(Part::Parameters).parameters(0).iter().enumerate() {
        let wanted = 0.75 * from.parameters(0)[index] + 0.25 * to.parameters(0)[index];
        assert!((found - wanted).abs() < 1e-6);
    }
}

#[test]
fn arrays_compute_what_their_names_say() {
    let table = Native.upload(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 2);
    let column = Native.upload(vec![2.0, 3.0, 7.0], 1);
    let indices = Native.upload_indices(vec![1, 2, 0, 0]);
    assert_eq!(table.gather(&indices, 1..3).download(), [5.0, 6.0, 1.0, 2.0]);
    assert_eq!(table.rows(1..2).download(), [3.0, 4.0]);
    assert_eq!(table.row_sums().download(), [3.0, 7.0, 11.0]);
    let joined = Array::concat([&column, &table.columns(1..2)]);
    assert_eq!(joined.download(), [2.0, 2.0, 3.0, 4.0, 7.0, 6.0]);
    assert_eq!(table.clone().le(&column).download(), [1.0, 1.0, 1.0, 0.0, 1.0, 1.0]);
    assert_eq!(table.clone().min(&column).download(), [1.0, 2.0, 3.0, 3.0, 5.0, 6.0]);
    assert_eq!(table.clone().max(&joined).download(), [2.0, 2.0, 3.0, 4.0, 7.0, 6.0]);
    let sums = table.clone().reshape(3).discounted_sums(0.5);
    assert_eq!(sums.download(), [2.75, 3.5, 3.0, 8.0, 8.0, 6.0]);
    assert_eq!((table.clone().square().sqrt() / &table).download(), [1.0; 6]);
    let probs = (table * 1000.0).log_softmax().exp().download();
    assert_eq!(probs, [0.0, 1.0, 0.0, 1.0, 0.0, 1.0]);
}
