use burn::tensor::{Int, Tensor, TensorData};
use hanspan_kernels::{FORBIDDEN, Precision, Sequences, crf_decode, crf_loss};

use crate::compare::{LENGTHS, assert_close, assert_matches, noise, numbers, on_cpu, on_subject};

fn log_sum_exp(scores: Tensor<2>) -> Tensor<2> {
    let most = scores.clone().detach().max_dim(0);
    (scores - most.clone()).exp().sum_dim(0).log() + most
}

fn reference(
    [emissions, transitions]: [Tensor<2>; 2],
    sequences: &Sequences,
    gold: &[u32],
) -> Tensor<2> {
    let ([rows, tags], device) = (emissions.dims(), emissions.device());
    let pick = |from: &Tensor<2>, places: Vec<i32>| {
        let places = Tensor::<1, Int>::from_data(places.as_slice(), &device);
        from.clone().flatten::<1>(0, 1).select(0, places).sum().reshape([1, 1])
    };
    let part = |from, to| transitions.clone().slice([from, to]);
    let steps = emissions.clone().chunk(rows, 0);
    let losses = sequences.ranges().map(|rows| {
        let mut scores = part(tags..tags + 1, 0..tags) + steps[rows.start].clone();
        for step in &steps[rows.start + 1..rows.end] {
            scores = log_sum_exp(scores.transpose() + part(0..tags, 0..tags)) + step.clone();
        }
        let edge = [tags as u32];
        let path = [&edge, &gold[rows.clone()], &edge].concat();
        log_sum_exp(scores.transpose() + part(0..tags, tags..tags + 1))
            - pick(&emissions, rows.map(|row| (row * tags) as i32 + gold[row] as i32).collect())
            - pick(
                &transitions,
                path.windows(2).map(|pair| (pair[0] * (edge[0] + 1) + pair[1]) as i32).collect(),
            )
    });
    Tensor::cat(losses.collect(), 0)
}

#[test]
fn crf_loss_matches_the_forward_algorithm() {
    for (lengths, tags) in [(&LENGTHS[..], 31), (&[512][..], 3), (&[4, 1][..], 301)] {
        let sequences = Sequences::from_lengths(lengths.iter().copied());
        let gold: Vec<u32> = (0..sequences.rows()).map(|row| (row * row % tags) as u32).collect();
        assert_matches(
            &format!("{lengths:?} with {tags} tags"),
            [noise([sequences.rows(), tags], 2.0, 1), noise([tags + 1; 2], 1.0, 2)],
            // The reference doesn't normalise, so it is the less exact of the two over 512 rows.
            if lengths == [512] { Precision::Int16 } else { Precision::F32 },
            |[emissions, transitions]| {
                crf_loss(emissions, transitions, &sequences, &gold).unsqueeze_dim(1)
            },
            |inputs| reference(inputs, &sequences, &gold),
        );
    }
}

/// O, B-x, I-x, B-y, I-y.
const TAGS: usize = 5;
const CONTINUATIONS: [u32; TAGS] = [0, 2, 2, 4, 4];

/// Every path of these emissions' length, with its probability.
fn enumerate(emissions: &[f32], transitions: &[f32]) -> Vec<(Vec<u32>, f64)> {
    let length = (emissions.len() / TAGS) as u32;
    let mut paths: Vec<(Vec<u32>, f64)> = (0..TAGS.pow(length))
        .map(|code| {
            let path: Vec<usize> = (0..length).map(|row| code / TAGS.pow(row) % TAGS).collect();
            let whole = [&[TAGS], &path[..], &[TAGS]].concat();
            let emitted = path.iter().enumerate().map(|(row, tag)| emissions[row * TAGS + tag]);
            let moved = whole.windows(2).map(|pair| transitions[pair[0] * (TAGS + 1) + pair[1]]);
            let score: f64 = emitted.chain(moved).map(f64::from).sum();
            (path.iter().map(|&tag| tag as u32).collect(), score.exp())
        })
        .collect();
    let total: f64 = paths.iter().map(|path| path.1).sum();
    paths.iter_mut().for_each(|path| path.1 /= total);
    paths
}

#[test]
fn likelihood_best_path_and_span_probabilities_match_enumeration() {
    let sequences = Sequences::from_lengths([5, 1, 3, 6, 2]);
    for (seed, scale) in [(1, 1.0), (2, 3.0), (3, 40.0)] {
        let mut scores = numbers(on_cpu(&noise([TAGS + 1; 2], 1.0, seed)));
        for (from, to) in [(0, 2), (3, 2), (4, 2), (5, 2), (0, 4), (1, 4), (2, 4), (5, 4)] {
            scores[from * (TAGS + 1) + to] += FORBIDDEN;
        }
        let transitions = on_subject(&TensorData::new(scores.clone(), [TAGS + 1; 2]));
        let emissions = on_subject(&noise([sequences.rows(), TAGS], scale, seed + 10));
        let best = crf_decode(emissions.clone(), transitions.clone(), &sequences, &CONTINUATIONS);
        let losses = numbers(crf_loss(emissions.clone(), transitions, &sequences, best.tags()));
        let emissions = numbers(emissions);
        for (rows, loss) in sequences.ranges().zip(losses) {
            let paths = enumerate(&emissions[rows.start * TAGS..rows.end * TAGS], &scores);
            let (tags, chance) = paths.iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
            assert_eq!(&best.tags()[rows.clone()], tags);
            assert_close(&[(-loss).exp()], &[*chance as f32], 1e-4, "the likelihood");
            for (start, end) in
                (1..=rows.len()).flat_map(|end| (0..end).map(move |start| (start, end)))
            {
                let longer = CONTINUATIONS[tags[end - 1] as usize];
                let exact = paths.iter().filter(|(path, _)| {
                    path[start..end] == tags[start..end] && path.get(end) != Some(&longer)
                });
                let expected = exact.map(|path| path.1).sum::<f64>() as f32;
                let actual = best.probability(rows.start + start..rows.start + end);
                assert!(
                    (actual - expected).abs() < 1e-4,
                    "{start}..{end}: {actual}, not {expected}"
                );
            }
        }
    }
}
