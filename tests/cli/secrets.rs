//! No output holds a secret or a prompt.
