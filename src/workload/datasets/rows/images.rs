//! A row's images: inline, at a URL, or in a file within the dataset's folder.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::spec::TableSpec;
use crate::workload::formats::{RowError, fields};
use crate::workload::message::{Image, ImageSource, Message, Role};

pub const IMAGE_FIELDS: [&str; 2] = ["images", "image"];
const PLACEHOLDER: &str = "<image>";
const MAX_FILE_BYTES: u64 = 32 << 20;
const EXTENSIONS: [&str; 8] = [".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff"];
/// Each with the place at which it stands in a file.
const SIGNATURES: [(usize, &[u8], &str); 4] = [
    (0, b"\x89PNG", "image/png"),
    (0, b"\xff\xd8\xff", "image/jpeg"),
    (0, b"GIF8", "image/gif"),
    (8, b"WEBP", "image/webp"),
];

pub struct RowImages<'a> {
    spec: &'a TableSpec,
    /// Those of the row's `images` that have no place in a message yet.
    listed: VecDeque<Value>,
}

impl<'a> RowImages<'a> {
    pub fn new(spec: &'a TableSpec, row: &Value) -> Self {
        let field = fields::filled(row, &IMAGE_FIELDS).map(|(_, field)| field);
        let listed = field.map(|field| fields::list(field).map_or_else(|| vec![field.clone()], |list| list.to_vec()));
        // A table may have a column of this name with something else in it.
        Self { spec, listed: listed.filter(|listed| listed.iter().all(is_image)).unwrap_or_default().into() }
    }

    /// In the user's text, the next listed image takes the place of each `<image>`.
    pub fn message(&mut self, role: Role, text: String) -> Result<Message, RowError> {
        if role != Role::User || self.listed.is_empty() {
            return Ok(Message::new(role, text));
        }
        let mut message = Message::new(role, "");
        for (number, piece) in text.splitn(self.listed.len() + 1, PLACEHOLDER).enumerate() {
            if number > 0 {
                message.images.push(Image { source: self.next_listed()?, text_after: 0 });
            }
            message.append("", Message::new(role, piece));
        }
        Ok(message)
    }

    /// The listed images that no message has asked for.
    pub fn unplaced(mut self) -> Result<Vec<Image>, RowError> {
        (0..self.listed.len()).map(|_| Ok(Image { source: self.next_listed()?, text_after: 0 })).collect()
    }

    /// A part that only marks a place stands for the next listed image.
    pub fn of_part(&mut self, part: &Value) -> Result<ImageSource, RowError> {
        match fields::filled(part, &["image_url", "source", "image", "url", "path", "value"]) {
            Some((_, reference)) => self.load(reference),
            None => self.next_listed(),
        }
    }

    fn next_listed(&mut self) -> Result<ImageSource, RowError> {
        let reference = self.listed.pop_front().ok_or(RowError::Dropped("with a place for an image, and no image"))?;
        self.load(&reference)
    }

    fn load(&self, reference: &Value) -> Result<ImageSource, RowError> {
        if !self.spec.backend.takes_images {
            return Err(RowError::Dropped("with images, which the backend has no place for"));
        }
        if let Some(base64) = fields::filled(reference, &["bytes", "data"]).and_then(|(_, data)| data.as_str()) {
            return decoded(base64);
        }
        let name = fields::filled(reference, &["url", "path"]).map_or(reference, |(_, name)| name).as_str();
        let name = name.ok_or(RowError::Dropped("with an image that is not a file, a URL or base64"))?.trim();
        if let Some((_, base64)) = name.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
            return decoded(base64);
        }
        if !is_url(name) {
            let image = read_within(&self.spec.path, name).and_then(|bytes| inline(&bytes));
            return image
                .map_err(|cause| RowError::Malformed(format!("the image `{}` {cause}", fields::excerpt(name))));
        }
        match self.spec.backend.takes_image_urls {
            true => Ok(ImageSource::Url(name.to_owned())),
            false => Err(RowError::Dropped("with the URL of an image, which the backend has no place for")),
        }
    }
}

fn is_image(value: &Value) -> bool {
    let Some(name) = value.as_str().map(str::trim) else { return value.is_object() };
    let has_ending = |ending: &&str| {
        name.get(name.len().saturating_sub(ending.len())..).is_some_and(|end| end.eq_ignore_ascii_case(ending))
    };
    name.starts_with("data:image/") || is_url(name) || EXTENSIONS.iter().any(has_ending)
}

fn is_url(name: &str) -> bool {
    name.starts_with("http://") || name.starts_with("https://")
}

/// A dataset comes from anywhere, so it must not be able to send any other file of this machine, even through a link.
fn read_within(dataset: &Path, name: &str) -> Result<Vec<u8>, String> {
    let unreadable = |error: std::io::Error| format!("cannot be read: {error}");
    let folder = dataset.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let folder = folder.canonicalize().map_err(unreadable)?;
    let file = folder.join(name.replace('\\', "/")).canonicalize().map_err(unreadable)?;
    if !file.starts_with(&folder) {
        return Err("is outside the dataset's folder".into());
    }
    match fs::metadata(&file).map_err(unreadable)? {
        metadata if !metadata.is_file() => Err("is not an ordinary file".into()),
        metadata if metadata.len() > MAX_FILE_BYTES => Err("is larger than 32 MiB".into()),
        _ => fs::read(file).map_err(unreadable),
    }
}

fn decoded(base64: &str) -> Result<ImageSource, RowError> {
    let bytes = BASE64_STANDARD.decode(base64.replace(['\n', '\r'], "")).map_err(|_| "is not valid base64".to_owned());
    bytes.and_then(|bytes| inline(&bytes)).map_err(|cause| RowError::Malformed(format!("an inline image {cause}")))
}

fn inline(bytes: &[u8]) -> Result<ImageSource, String> {
    let found = SIGNATURES.iter().find(|(at, start, _)| bytes.get(*at..).is_some_and(|rest| rest.starts_with(start)));
    let (.., media_type) = found.ok_or("is not PNG, JPEG, GIF or WebP")?;
    Ok(ImageSource::Inline { media_type: (*media_type).to_owned(), base64: BASE64_STANDARD.encode(bytes).into() })
}
