//! The torch back end against the native one, on the CPU and on a GPU if there is one.
#![cfg(test)]
#![cfg(feature = "torch")]

use brink_common::random::Rng;
use brink_nn::{Activation, Adam, Architecture, Array, Backend, Ensemble, Native, Network, Part};
use brink_nn::{Torch, TrainingState, Weights};

type Results = Vec<(&'static str, Vec<f32>)>;

/// Within 1e-4 of each result's largest number, which TF32's ten bits would not be.
fn assert_agree(case: &str, native: Results, on: impl Fn(&Torch) -> Results) {
    for torch in Torch::all().unwrap() {
        let found = on(&torch);
        let mut worst = 0.0_f32;
        assert_eq!(found, on(&torch), "{case} does not repeat on {torch:?}");
        for ((name, found), (_, wanted)) in found.iter().zip(&native) {
            assert_eq!(found.len(), wanted.len(), "{name}");
            let largest = wanted.iter().fold(0.0_f32, |largest, x| largest.max(x.abs()));
            for (found, wanted) in found.iter().zip(wanted) {
                let error = (found - wanted).abs() / largest;
                assert!(error < 1e-4, "{case}, {name} on {torch:?}: {found} against {wanted}");
                worst = worst.max(error);
            }
        }
        println!("parity: {case} on {}: {worst:.1e}", torch.name());
    }
}

fn normals<B: Backend>(backend: &B, rng: &mut Rng, rows: usize, columns: usize) -> Array<B> {
    backend.upload((0..rows * columns).map(|_| rng.normal() as f32).collect(), columns)
}

fn arithmetic<B: Backend>(backend: &B) -> Results {
    let mut rng = Rng::new(&[1]);
    let [table, other, column] = [21, 21, 1].map(|width| normals(backend, &mut rng, 37, width));
    let own = || table.clone();
    let indices = backend.upload_indices(vec![5, 36, 0, 0, 9]);
    let results = [
        ("tanh", own().tanh()),
        ("exp", own().exp()),
        ("square and root", own().square().sqrt()),
        ("scale", own() * -2.5),
        ("shift", own().affine(1.0, 3.0)),
        ("affine", own().affine(0.5, -3.0)),
        ("clamp", own().clamp(-0.5, f32::MAX)),
        ("log-softmax", (own() * 40.0).log_softmax()),
        ("discounted sums", own().discounted_sums(0.94)),
        ("sums without discount", own().columns(0..16).discounted_sums(1.0)),
        ("sums of one term", column.clone().discounted_sums(0.5)),
        ("add and subtract", own() + &other - &column),
        ("multiply and divide", own() * &other / &column),
        ("min and max", own().min(&other).max(&column)),
        ("equal and expand", own().clamp(-1.0, 1.0).equal(&table) + &column.expand(21)),
        ("le", own().le(&other) + &own().le(&table)),
        ("row sums", table.columns(2..9).row_sums()),
        ("sum", own().square().sum()),
        ("gather", table.columns(1..4).gather(&indices, 1..4)),
        ("slices", table.rows(3..9).columns(4..8).reshape(3).exp().row_sums()),
        ("concat", Array::concat([&column, &table.columns(5..7), &other])),
        ("the table after all that", own()),
    ];
    results.map(|(name, result)| (name, result.download())).into()
}

#[test]
fn array_operations_agree() {
    assert_agree("array operations", arithmetic(&Native), arithmetic);
}

fn numbers(weights: &Weights) -> Vec<f32> {
    (0..weights.networks()).flat_map(|network| weights.parameters(network).to_vec()).collect()
}

fn untrained(architecture: &Architecture, networks: usize, rng: &mut Rng) -> TrainingState {
    let mut weights = Weights::orthogonal(architecture, networks, 1.0, 0.0, || rng.normal() as f32);
    for network in 0..networks {
        weights.parameters_mut(network).iter_mut().for_each(|x| *x += 0.02 * rng.normal() as f32);
    }
    TrainingState::untrained(weights)
}

/// Regression on noise. Each network's gradient is clipped in its own steps, and not in others.
fn training<B: Backend>(backend: &B, shape: &Architecture, count: usize, rows: usize) -> Results {
    let mut rng = Rng::new(&[2]);
    let [mut stack, mut trailing] =
        [(); 2].map(|()| Ensemble::new(backend, &untrained(shape, count, &mut rng)));
    let adam =
        Adam { learning_rate: 1e-3, betas: [0.9, 0.999], epsilon: 1e-5, max_gradient_norm: 0.5 };
    let mut results = Vec::new();
    let mut seen = [const { Vec::new() }; 3];
    for step in 0..20 {
        let inputs = normals(backend, &mut rng, count * rows, shape.inputs);
        let targets = normals(backend, &mut rng, count * rows, shape.width());
        let scale = |row: usize| [30.0, 0.01, 0.01][(row / rows + step) % 3] / rows as f32;
        let scales = backend.upload((0..count * rows).map(scale).collect(), 1);
        for (shard, follower) in stack.shards.iter_mut().zip(&mut trailing.shards) {
            let own =
                |all: &Array<B>| all.rows(shard.members.start * rows..shard.members.end * rows);
            let network = &mut shard.network;
            let outputs = network.forward(own(&inputs));
            let grad_output = (outputs.clone() - &own(&targets)) * &own(&scales);
            network.backward(&grad_output);
            if step == 0 {
                seen[0].extend(outputs.download());
                seen[1].extend(network.predict(&own(&inputs).tanh()).download());
                seen[2].extend(network.input_gradient(&outputs).download());
            }
            network.step(adam.step(step as u64 + 1));
            follower.network.polyak_update(network, 0.1);
        }
        if step == 0 {
            results.push(("gradient", numbers(&stack.download(Part::Gradient))));
        }
    }
    results.extend(["outputs", "predictions", "input gradient"].into_iter().zip(seen));
    let TrainingState { weights, first_moment, second_moment } = stack.state();
    results.extend([
        ("weights", numbers(&weights)),
        ("first moment", numbers(&first_moment)),
        ("second moment", numbers(&second_moment)),
        ("trailing weights", numbers(&trailing.download(Part::Parameters))),
    ]);
    results
}

#[test]
fn outputs_gradients_and_twenty_adam_steps_agree() {
    for (inputs, hidden, activation, outputs, constants, networks, rows) in [
        (6, &[128, 128][..], Activation::Tanh, 3, 3, 1, 300),
        (190, &[64, 33, 20], Activation::Tanh, 1, 0, 1, 5),
        (7, &[32, 19], Activation::Relu, 5, 2, 4, 33),
        (9, &[48], Activation::Tanh, 1, 0, 3, 1),
        (1, &[1], Activation::Tanh, 1, 1, 2, 7),
    ] {
        let hidden = hidden.to_vec();
        let case = format!("{networks} × {inputs}-{hidden:?}-{outputs}, {rows} rows, 20 steps");
        let shape =
            Architecture { inputs, hidden, activation, outputs, constants, is_recurrent: false };
        let native = training(&Native, &shape, networks, rows);
        assert_agree(&case, native, |torch| training(torch, &shape, networks, rows));
    }
}

#[test]
fn a_batch_too_large_to_predict_at_once_keeps_its_order() {
    fn predictions<B: Backend>(backend: &B) -> Results {
        let mut rng = Rng::new(&[3]);
        let rows = 9000;
        let hidden = vec![4096];
        let activation = Activation::Relu;
        let shape = Architecture {
            inputs: 2,
            hidden,
            activation,
            outputs: 1,
            constants: 1,
            is_recurrent: false,
        };
        let stack = Ensemble::new(backend, &untrained(&shape, 2, &mut rng));
        let inputs = normals(backend, &mut rng, 2 * rows, 2);
        let predicted = stack.shards.iter().flat_map(|shard| {
            let own = inputs.rows(shard.members.start * rows..shard.members.end * rows);
            shard.network.predict(&own).download()
        });
        vec![("predictions", predicted.collect())]
    }
    assert_agree("a large prediction", predictions(&Native), predictions);
}

#[test]
fn a_policy_predicts_the_native_bits_on_a_gpu() {
    let predict = |weights: &Weights, inputs: &[f32]| {
        let shape = weights.architecture();
        let mut outputs = vec![f32::NAN; inputs.len() / shape.inputs * shape.width()];
        weights.predict(0, inputs, &mut outputs);
        outputs
    };
    let mut rng = Rng::new(&[5]);
    for torch in Torch::all().unwrap() {
        // Odd widths, sums longer than one chain, heads that are summed in either order, a layer
        // for which fewer rows fit in a block, and a sum of two terms, which stays on the CPU.
        for (inputs, hidden, activation, outputs, constants, suits_gpu) in [
            (6, &[512, 512, 512][..], Activation::Tanh, 3, 3, true),
            (37, &[200, 250], Activation::Relu, 8, 0, true),
            (700, &[301, 1100], Activation::Tanh, 21, 2, true),
            (3, &[4096, 70], Activation::Relu, 1, 1, true),
            (2, &[512, 512], Activation::Tanh, 3, 3, false),
        ] {
            let hidden = hidden.to_vec();
            let shape = Architecture {
                inputs,
                hidden,
                activation,
                outputs,
                constants,
                is_recurrent: false,
            };
            let mut native = untrained(&shape, 1, &mut rng).weights;
            let mut offloaded = native.clone();
            assert_eq!(torch.offload_predictions(&mut offloaded), suits_gpu && torch.is_cuda());
            let batch: Vec<_> = (0..600 * inputs).map(|_| 3.0 * rng.normal() as f32).collect();
            for rows in [256, 1, 9, 12, 13, 141, 257, 600] {
                let batch = &batch[..rows * inputs];
                let is_equal = predict(&offloaded, batch) == predict(&native, batch);
                assert!(is_equal, "{rows} rows of {shape:?}");
            }
            // The GPU's copy must not outlive a change to the weights.
            for weights in [&mut native, &mut offloaded] {
                weights.parameters_mut(0).reverse();
            }
            assert!(predict(&offloaded, &batch) == predict(&native, &batch), "{shape:?}");
        }
    }
}

#[test]
fn a_training_state_comes_back_bit_for_bit() {
    let mut rng = Rng::new(&[4]);
    let activation = Activation::Tanh;
    let shape = Architecture {
        inputs: 5,
        hidden: vec![7],
        activation,
        outputs: 3,
        constants: 2,
        is_recurrent: false,
    };
    let [weights, first_moment, second_moment] =
        [(); 3].map(|()| untrained(&shape, 3, &mut rng).weights);
    let state = TrainingState { weights, first_moment, second_moment };
    for torch in Torch::all().unwrap() {
        assert_eq!(Ensemble::new(&torch, &state).state(), state);
    }
}

#[test]
fn a_want_of_memory_is_told_in_one_line_and_leaves_the_device_usable() {
    for torch in Torch::all().unwrap() {
        // A row and a column multiply to 2⁴⁸ bytes, more than any address space.
        let [row, column] = [1 << 23, 1].map(|columns| torch.upload(vec![1.0; 1 << 23], columns));
        let product = std::panic::AssertUnwindSafe(|| drop(row * &column));
        let message = std::panic::catch_unwind(product).unwrap_err().downcast::<String>().unwrap();
        let cause = Torch::cause_in(&message).unwrap();
        assert!(Torch::is_out_of_memory(cause) && !cause.contains("frame #"), "{cause}");
        assert_eq!(column.rows(0..3).sum().download(), [3.0]);
    }
}

#[test]
fn an_operation_with_no_deterministic_form_is_refused() {
    Torch::cpu();
    let [mut target, values] = [[0.0_f32; 2], [1.0, 2.0]].map(|x| tch::Tensor::from_slice(&x));
    let error = target.f_put_(&tch::Tensor::from_slice(&[0_i64, 0]), &values, false).unwrap_err();
    assert!(error.to_string().contains("does not have a deterministic implementation"));
}

/// Returns the states and the outputs of libtorch's own GRU cell in double precision, and the
/// gradient of Σ outputs · `grad_output` that its autograd finds.
fn recurrent_reference(
    weights: &Weights,
    inputs: &[f32],
    grad_output: &[f32],
    rows: i64,
) -> Results {
    let shape = weights.architecture();
    let matrix = |values: &[f32]| tch::Tensor::from_slice(values).to_kind(tch::Kind::Double);
    let flat = |tensor: tch::Tensor| Vec::<f32>::try_from(tensor.flatten(0, -1)).unwrap();
    let parameters = matrix(weights.parameters(0)).set_requires_grad(true);
    let tensor = |spec: brink_nn::TensorSpec| {
        let sizes = Vec::from_iter(spec.shape.iter().map(|&size| size as i64));
        parameters.narrow(0, spec.range.start as i64, spec.range.len() as i64).view(&sizes[..])
    };
    let tensors: Vec<_> = shape.tensors().into_iter().map(tensor).collect();
    let (dense, rest) = tensors.split_at(2 * shape.dense_layers());
    let [w, w_bias, u, u_bias, head, head_bias, constants] = rest else { panic!("{rest:?}") };

    let inputs = matrix(inputs).view([rows, -1]);
    let state_size = shape.state_size() as i64;
    let mut state = inputs.narrow(1, 0, state_size);
    let mut states = Vec::new();
    let mut outputs = Vec::new();
    for step in inputs.slice(1, state_size, None, 1).split(shape.inputs as i64, 1) {
        let units = dense.chunks(2).fold(step, |units, it| (units.matmul(&it[0]) + &it[1]).tanh());
        state = units.gru_cell(&state, &w.tr(), &u.tr(), Some(w_bias), Some(u_bias));
        outputs.extend([state.linear(head, Some(head_bias)), constants.expand([rows, -1], false)]);
        states.push(state.shallow_clone());
    }
    let outputs = tch::Tensor::cat(&outputs, 1);
    (&outputs * matrix(grad_output).view([rows, -1])).sum(None).backward();
    let states = tch::Tensor::cat(&states, 1);
    vec![
        ("states", flat(states)),
        ("outputs", flat(outputs)),
        ("gradient", flat(parameters.grad())),
    ]
}

#[test]
fn a_recurrent_network_agrees_with_libtorchs_own_gru() {
    fn run<B: Backend>(
        backend: &B,
        weights: &Weights,
        [inputs, by]: [&[f32]; 2],
        rows: usize,
    ) -> Results {
        let upload = |values: &[f32]| backend.upload(values.to_vec(), values.len() / rows);
        let mut network = backend.network(TrainingState::untrained(weights.clone()));
        let outputs = network.forward(upload(inputs)).download();
        network.backward(&upload(by));
        let states = network.states(&upload(inputs)).download();
        let gradient = numbers(&network.download(Part::Gradient));
        vec![("states", states), ("outputs", outputs), ("gradient", gradient)]
    }
    let mut rng = Rng::new(&[6]);
    for (hidden, rows, steps) in [(&[19, 33][..], 70, 9), (&[7], 1, 40), (&[8, 5, 64], 3, 1)] {
        let hidden = hidden.to_vec();
        let activation = Activation::Tanh;
        let shape = Architecture {
            inputs: 5,
            hidden,
            activation,
            outputs: 3,
            constants: 2,
            is_recurrent: true,
        };
        let mut weights = Weights::zeros(&shape, 1);
        weights.parameters_mut(0).fill_with(|| 0.3 * rng.normal() as f32);
        let mut draw = |count| Vec::from_iter((0..rows * count).map(|_| rng.normal() as f32));
        let inputs = draw(shape.state_size() + steps * shape.inputs);
        let by = draw(steps * shape.width());
        let wanted = recurrent_reference(&weights, &inputs, &by, rows as i64);
        let case = format!("a GRU of {:?}, {rows} sequences of {steps}", shape.hidden);
        assert_agree(&case, wanted.clone(), |torch| run(torch, &weights, [&inputs, &by], rows));
        assert_agree(&format!("{case}, native"), wanted, |_| {
            run(&Native, &weights, [&inputs, &by], rows)
        });
    }
}
