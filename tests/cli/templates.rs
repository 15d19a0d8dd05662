//! Limits on users' templates.
