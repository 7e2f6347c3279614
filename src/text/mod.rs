//! Characters to model inputs: token ids, windows, matched words, radicals, glyph and sound.

mod augmentation;
mod class;
mod lexicon;
mod shape;
mod sound;
mod substitution;
mod vectors;
mod vocabulary;
mod windows;

pub use augmentation::Augmentation;
pub(crate) use augmentation::{Changes, Recombiner};
pub(crate) use class::is_han;
pub use class::{CLASSES, class};
pub use lexicon::{Lexicon, LexiconSources, WordMatch};
pub use shape::{COMPONENTS, GLYPH_SIZE, RADICALS, components, glyph, radicals};
pub use sound::{SOUND_SIZE, sound};
pub(crate) use substitution::common_characters;
pub use substitution::{Amount, Substitution};
pub use vectors::{Vectors, read_vectors};
pub use vocabulary::Vocabulary;
pub use windows::{Window, training_windows, windows};
