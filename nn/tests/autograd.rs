//! Every differentiable operation against finite differences, on every back end.

use brink_common::random::Rng;
use brink_nn::{Activation, Architecture, Array, Backend, Ensemble, Native, Network, Part};
use brink_nn::{TrainingState, Var, Weights, gradient};

const ROWS: usize = 4;
const COLUMNS: usize = 3;

type Function<B> = for<'n> fn(&B, Var<'n, B>) -> Var<'n, B>;

fn functions<B: Backend>() -> Vec<(&'static str, Function<B>)> {
    vec![
        ("affine", |_, x| x.affine(-2.0, 1.0) + x.affine(1.0, 3.0)),
        ("square and root", |_, x| x.square().affine(1.0, 1.0).sqrt()),
        ("exp of tanh", |_, x| x.tanh().exp()),
        ("log-softmax", |_, x| x.log_softmax()),
        ("clamp", |_, x| x.clamp(-0.5, 0.5)),
        ("abs and ELU", |_, x| x.abs() + x.elu()),
        ("min and max", |_, x| x.min(x.square()) + (-x.clone()).max(x.row_sums())),
        ("a value that is used twice", |_, x| &x * &x.tanh() - 3.0 * x.exp()),
        ("a broadcast sum and difference", |_, x| &x + x.tanh().row_sums() - x.row_sums()),
        ("a broadcast product", |_, x| &x * x.row_sums()),
        ("a quotient", |_, x| &x / x.exp().row_sums() / x.exp()),
        ("a constant on the left", |backend, x| Var::from(normals(backend, 7, COLUMNS)) * x),
        ("a reshape", |_, x| x.reshape(ROWS).log_softmax().reshape(COLUMNS)),
        ("a split with an unused part", |_, x| {
            let parts = x.split(&[1, 1, 1]);
            Var::concat(&[parts[2].exp(), &parts[0] * &parts[2], parts[0].clone()])
        }),
        ("a join with a constant", |backend, x| {
            Var::concat(&[normals(backend, 8, 2).into(), x.row_sums()]).log_softmax()
        }),
        ("a gather", |backend, x| x.gather_distinct(backend, &[Some(2), None, Some(0), Some(3)])),
    ]
}

fn normals<B: Backend>(backend: &B, seed: u64, columns: usize) -> Array<B> {
    let mut rng = Rng::new(&[seed]);
    backend.upload((0..ROWS * columns).map(|_| rng.normal() as f32).collect(), columns)
}

/// Reduces an array to one number, to which each of its numbers contributes differently.
fn project<'n, B: Backend>(backend: &B, values: Var<'n, B>) -> Var<'n, B> {
    let columns = values.value().column_count();
    (values * normals(backend, 2, columns)).weighted_sum(&normals(backend, 3, 1))
}

#[track_caller]
fn assert_gradient(name: &str, found: &[f32], point: &[f32], loss: impl Fn(Vec<f32>) -> f32) {
    const STEP: f32 = 2e-3;
    assert!(found.iter().any(|slope| slope.abs() > 0.01), "{name} has no gradient");
    for (index, found) in found.iter().enumerate() {
        let loss_at = |shift: f32| {
            let mut moved = point.to_vec();
            moved[index] += shift;
            loss(moved)
        };
        let wanted = (loss_at(STEP) - loss_at(-STEP)) / (2.0 * STEP);
        let error = (found - wanted).abs() / (1.0 + wanted.abs());
        assert!(error < 3e-3, "{name}, at {index}: {found}, not {wanted}");
    }
}

fn check_functions<B: Backend>(backend: &B) {
    let point = normals(backend, 1, COLUMNS);
    for (name, function) in functions::<B>() {
        let loss = |x| project(backend, function(backend, x));
        let one = backend.upload(vec![1.0], 1);
        let (found, ()) = gradient(point.clone(), &one, |x| (loss(x), ()));
        assert_gradient(name, &found.download(), &point.download(), |moved| {
            loss(backend.upload(moved, COLUMNS).into()).value().download()[0]
        });
    }
}

fn check_chained_networks<B: Backend>(backend: &B) {
    let architecture = Architecture {
        inputs: COLUMNS,
        hidden: vec![4],
        activation: Activation::Tanh,
        outputs: COLUMNS,
        constants: 0,
        is_recurrent: false,
    };
    let mut rng = Rng::new(&[4]);
    let weights = Weights::orthogonal(&architecture, 2, 1.0, 0.0, || rng.normal() as f32);
    let load = |weights| Ensemble::new(backend, &TrainingState::untrained(weights));
    let run = |stacks: &mut [Ensemble<B>; 3]| {
        let [first, frozen, last] = stacks;
        let outputs = last.forward(frozen.forward_frozen(first.forward(normals(backend, 5, 3))));
        let loss = project(backend, outputs);
        let value = loss.value().download()[0];
        loss.backward(backend);
        value
    };
    let mut stacks = [(); 3].map(|()| load(weights.clone()));
    run(&mut stacks);
    for index in [0, 2] {
        let found = stacks[index].download(Part::Gradient);
        assert_gradient("a network", found.parameters(1), weights.parameters(1), |moved| {
            let mut changed = weights.clone();
            changed.parameters_mut(1).copy_from_slice(&moved);
            let mut stacks = [(); 3].map(|()| load(weights.clone()));
            stacks[index] = load(changed);
            run(&mut stacks)
        });
    }
    let frozen = stacks[1].shards[0].network.download(Part::Gradient);
    assert!(frozen.parameters(0).iter().all(|&slope| slope == 0.0));
}

#[test]
fn every_operation_has_the_gradient_that_finite_differences_find() {
    check_functions(&Native);
    #[cfg(feature = "torch")]
    brink_nn::Torch::all().expect("libtorch is installed").iter().for_each(check_functions);
}

#[test]
fn a_loss_trains_every_network_in_it_but_the_frozen_one() {
    check_chained_networks(&Native);
    #[cfg(feature = "torch")]
    brink_nn::Torch::all().expect("libtorch is installed").iter().for_each(check_chained_networks);
}

#[test]
fn a_straight_through_value_has_the_gradient_of_its_surrogate() {
    let weights = Native.upload(vec![3.0], 1);
    let (found, value) = gradient(Native.upload(vec![0.5], 1), &weights, |x| {
        let loss = x.square().straight_through(Native.upload(vec![7.0], 1));
        let value = loss.value().download();
        (loss, value)
    });
    assert_eq!(value, [7.0]);
    assert_eq!(found.download(), [3.0]);
}
