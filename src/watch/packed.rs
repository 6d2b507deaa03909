//! Text that is kept long and read seldom. The objects of one family, such as all our StatefulSets, differ in
//! little but names, so each is compressed against the first one that we saw.

use crate::api::Kind;
use dashmap::DashMap;
use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use std::sync::{Arc, LazyLock};

/// A family is named by a label, which anyone can set.
const MAX_FAMILIES: usize = 64;
const MAX_DICTIONARY: usize = 8 << 10;

type Dictionaries = DashMap<(Kind, String), Arc<[u8]>>;
static DICTIONARIES: LazyLock<Dictionaries> = LazyLock::new(DashMap::new);

pub struct Packed {
    dictionary: Arc<[u8]>,
    bytes: Box<[u8]>,
}

impl Packed {
    pub fn new(kind: Kind, component: &str, text: &[u8]) -> Self {
        let family = (kind, component.to_owned());
        let dictionary = match DICTIONARIES.get(&family).map(|known| known.clone()) {
            Some(known) => known,
            None if DICTIONARIES.len() >= MAX_FAMILIES => Arc::default(),
            None => DICTIONARIES.entry(family).or_insert(text[..text.len().min(MAX_DICTIONARY)].into()).clone(),
        };
        // A copy, because shrinking in place would keep the larger block.
        Self { bytes: compress_prepend_size_with_dict(text, &dictionary).as_slice().into(), dictionary }
    }

    pub fn unpack(&self) -> Vec<u8> {
        decompress_size_prepended_with_dict(&self.bytes, &self.dictionary).expect("we have compressed it so")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sibling_takes_little_room_and_any_text_comes_back_whole() {
        let random = |length| std::iter::repeat_with(|| fastrand::u8(..)).take(length).collect::<Vec<_>>();
        let (first, pack) = (random(5000), |text: &[u8]| Packed::new(Kind::Role, "test", text));
        let sibling = [&first[..2000], b"another name", &first[2000..]].concat();
        for text in [first, Vec::new(), random(3), random(200_000), sibling.clone()] {
            assert_eq!(pack(&text).unpack(), text);
        }
        assert!(pack(&sibling).bytes.len() < 200);
    }
}
