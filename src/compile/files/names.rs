//! The params, datasets and slos that a file sees.

use std::collections::HashSet;
use std::rc::Rc;

use indexmap::IndexMap;

use crate::syntax::{Block, Entry, Word};

pub struct Declared<T> {
    pub name: Word,
    pub item: T,
    /// The number of the file that declares it.
    pub file: usize,
    /// The numbers of all the files that this file imports.
    pub imports: Rc<HashSet<usize>>,
}

pub type Declarations<T> = IndexMap<String, Rc<Declared<T>>>;

#[derive(Default)]
pub struct Names {
    pub params: Declarations<Entry>,
    pub datasets: Declarations<Block>,
    pub slos: Declarations<Block>,
}
