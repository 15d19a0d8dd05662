//! OpenAI's `/v1/images/generations`. Each denoising step of each image takes one decode step.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::reply::{Reply, Work};
use super::request::Request;
use super::wire::Protocol;

const USUAL_STEPS: u32 = 20;
const MAX_IMAGES: u32 = 10;

/// Every image is this PNG of one grey pixel, in base64.
static PICTURE: LazyLock<String> = LazyLock::new(|| {
    let mut file = Vec::new();
    let written = png::Encoder::new(&mut file, 1, 1).write_header().and_then(|mut png| png.write_image_data(&[128]));
    written.expect("one byte is a grey pixel");
    STANDARD.encode(file)
});

pub struct Images {
    count: u32,
    as_url: bool,
}

impl Protocol for Images {
    fn read(request: &Request) -> Result<(Self, Work), String> {
        request.text("prompt")?;
        let count = request.count("n")?.unwrap_or(1);
        if count > MAX_IMAGES {
            return Err(format!("`n` must be from 1 to {MAX_IMAGES}"));
        }
        if request.field("size").is_some() && !is_size(request.text("size")?) {
            return Err("`size` must be a width and a height, such as `512x512`".into());
        }
        let output_tokens = request.count("num_inference_steps")?.unwrap_or(USUAL_STEPS).saturating_mul(count);
        let work = Work { prompt: request.prompt(&["prompt"])?, output_tokens, stream: false };
        Ok((Self { count, as_url: request.body["response_format"] == "url" }, work))
    }

    fn whole(&self, reply: &Reply) -> Value {
        let image = if self.as_url {
            json!({ "url": format!("data:image/png;base64,{}", *PICTURE) })
        } else {
            json!({ "b64_json": *PICTURE })
        };
        json!({ "created": reply.created, "data": vec![image; self.count as usize] })
    }
}

fn is_size(size: &str) -> bool {
    let is_side = |side: &str| side.parse::<u32>().is_ok_and(|pixels| pixels > 0);
    size == "auto" || size.split_once('x').is_some_and(|(width, height)| is_side(width) && is_side(height))
}
