//! Running a model over many windows, in batches.

use std::{
    cmp::Reverse,
    panic,
    sync::{Mutex, PoisonError},
    thread,
};

use hanspan_kernels::Precision;
use rayon::prelude::*;

use crate::{Error, ErrorKind, Result, Span, device::Processor, model::Pass, store::Model};

/// A window's characters and, once tagged, its spans and their scores.
pub(super) struct Piece<'a> {
    characters: &'a [char],
    pub found: Vec<(Span, f32)>,
}

impl<'a> Piece<'a> {
    pub fn new(characters: &'a [char]) -> Self {
        Self { characters, found: Vec::new() }
    }
}

/// A model on one device.
pub(super) struct Engine {
    pub processor: Processor,
    pub precision: Precision,
    pub model: Model,
}

/// Tags every piece. Each engine takes the next batch when it is free.
pub(super) fn tag(engines: &[Engine], pieces: &mut [Piece]) -> Result<()> {
    // Like lengths keep the LSTM's steps full. The longest go first, so that later batches can
    // reuse their buffers.
    let mut sorted: Vec<&mut Piece> = pieces.iter_mut().collect();
    sorted.sort_by_key(|piece| Reverse(piece.characters.len()));
    // Starting threads would delay a request of a few texts.
    let is_small = sorted.len() <= 16;
    let queue = Mutex::new(&mut sorted[..]);
    match engines {
        // Whole batches side by side also share out the work that is serial within one.
        [cpu] if !cpu.processor.is_gpu() => {
            (0..rayon::current_num_threads()).into_par_iter().try_for_each(|_| cpu.drain(&queue))
        }
        [gpu] if is_small => gpu.drain(&queue),
        // Two threads a GPU: one prepares a batch while the other's is on the device.
        _ => thread::scope(|scope| {
            let running: Vec<_> = engines
                .iter()
                .chain(engines)
                .map(|engine| scope.spawn(|| engine.drain(&queue)))
                .collect();
            running.into_iter().try_for_each(|thread| {
                thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
            })
        }),
    }
}

impl Engine {
    fn drain(&self, queue: &Mutex<&mut [&mut Piece]>) -> Result<()> {
        loop {
            let mut rest = queue.lock().unwrap_or_else(PoisonError::into_inner);
            let mut tokens = 0;
            let fitting = rest.iter().take_while(|piece| {
                tokens += self.model.featurizer.load_of(piece.characters.len());
                tokens <= self.processor.batch_tokens()
            });
            let count = fitting.count().max(1);
            let Some(batch) = rest.split_off_mut(..count) else { return Ok(()) };
            drop(rest);
            self.processor.run(|| self.tag_batch(batch))??;
        }
    }

    fn tag_batch(&self, pieces: &mut [&mut Piece]) -> Result<()> {
        let Model { featurizer, network, card, .. } = &self.model;
        let examples: Vec<_> = pieces
            .par_iter()
            .map(|piece| featurizer.unlabelled(piece.characters.to_vec()))
            .collect();
        let batch = featurizer.batch(&examples);
        let paths =
            network.decode(&batch, Pass::inference(self.precision), card.temperature as f32);
        for (piece, rows) in pieces.iter_mut().zip(batch.characters.ranges()) {
            for span in featurizer.tags.decode(&paths.tags()[rows.clone()]) {
                let score = paths.probability(rows.start + span.start..rows.start + span.end);
                if score.is_nan() {
                    return Err(Error::new(
                        ErrorKind::Diverged,
                        "the model's scores are not numbers",
                    )
                    .with_help("its weights are damaged, or its training diverged"));
                }
                piece.found.push((span, score.clamp(0.0, 1.0)));
            }
        }
        Ok(())
    }
}
