//! A list whose items are also found by name. A generated scenario may have thousands of stages, each with its rules.

use std::collections::BTreeMap;
use std::ops::Deref;

/// What has a name that no other of its list has.
pub trait Named {
    fn name(&self) -> &str;
}

#[derive(Clone, Debug, PartialEq)]
pub struct NamedList<T> {
    items: Vec<T>,
    positions: BTreeMap<String, usize>,
}

impl<T> NamedList<T> {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn named(&self, name: &str) -> Option<&T> {
        self.items.get(self.position(name)?)
    }

    /// The item must keep its name.
    pub fn named_mut(&mut self, name: &str) -> Option<&mut T> {
        let position = self.position(name)?;
        self.items.get_mut(position)
    }

    pub fn into_vec(self) -> Vec<T> {
        self.items
    }
}

impl<T: Named> FromIterator<T> for NamedList<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items = Vec::from_iter(items);
        Self { positions: items.iter().map(|item| item.name().to_owned()).zip(0..).collect(), items }
    }
}

impl<T> Deref for NamedList<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}
