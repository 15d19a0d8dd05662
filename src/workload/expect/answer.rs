//! What one choice of a reply said, without its reasoning.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub text: String,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    pub name: String,
    /// JSON, or empty if the server sent none.
    pub arguments: String,
}
