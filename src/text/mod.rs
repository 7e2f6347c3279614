//! Characters to model inputs: token ids, windows, matched words, radicals, glyph and sound.

mod class;
mod lexicon;
mod shape;
mod sound;
mod vectors;
mod vocabulary;
mod windows;

pub use class::{CLASSES, class};
pub use lexicon::{Lexicon, LexiconSources, WordMatch};
pub use shape::{GLYPH_SIZE, RADICALS, glyph, radicals};
pub use sound::{SOUND_SIZE, sound};
pub use vectors::{Vectors, read_vectors};
pub use vocabulary::Vocabulary;
pub use windows::{Window, training_windows, windows};
