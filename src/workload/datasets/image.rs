//! Makes PNG files quickly, with different colours for each request.
//!
//! The pixels are indexes into a palette. They are compressed once, and each file gets a palette of its own.

use std::io::{self, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;

use crate::plan::Key;

pub const MAX_SIDE: u32 = 16_384;
const TILE: u32 = 16;

pub struct Mosaic {
    width: u32,
    height: u32,
    pixels: Vec<u8>,
}

impl Mosaic {
    /// Neither side may be 0.
    pub fn new((width, height): (u32, u32)) -> Self {
        Self { width, height, pixels: compressed_tiles(width, height).expect("writing to memory succeeds") }
    }

    pub fn png_base64(&self, key: Key) -> Arc<str> {
        let palette = (0..256 * 3 / 8).flat_map(|index| key.indexed(index).bits().to_le_bytes()).collect();
        BASE64_STANDARD.encode(self.file(palette).expect("the size was checked")).into()
    }

    fn file(&self, palette: Vec<u8>) -> Result<Vec<u8>, png::EncodingError> {
        let mut file = Vec::with_capacity(self.pixels.len() + 1024);
        let mut encoder = png::Encoder::new(&mut file, self.width, self.height);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(palette);
        let mut writer = encoder.write_header()?;
        writer.write_chunk(png::chunk::IDAT, &self.pixels)?;
        writer.finish()?;
        Ok(file)
    }
}

fn compressed_tiles(width: u32, height: u32) -> io::Result<Vec<u8>> {
    const UNFILTERED: u8 = 0;
    let mut compressor = ZlibEncoder::new(Vec::new(), Compression::default());
    for top in (0..height).step_by(TILE as usize) {
        let colours = (0..width).map(|x| Key::new(top.into()).indexed((x / TILE).into()).bits() as u8);
        let scanline: Vec<u8> = std::iter::once(UNFILTERED).chain(colours).collect();
        for _ in 0..TILE.min(height - top) {
            compressor.write_all(&scanline)?;
        }
    }
    compressor.finish()
}
