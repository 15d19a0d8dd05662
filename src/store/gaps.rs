//! `gaps.bin`: for each line of `requests.jsonl`, a count and then that many gaps in microseconds, all as LEB128.

use std::io::{self, BufRead};

pub fn encode(gaps: &[u32], bytes: &mut Vec<u8>) {
    for mut number in std::iter::once(gaps.len() as u32).chain(gaps.iter().copied()) {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
}

pub fn decode(input: &mut impl BufRead, gaps: &mut Vec<u32>) -> io::Result<()> {
    gaps.clear();
    for _ in 0..number(input)? {
        gaps.push(number(input)?);
    }
    Ok(())
}

fn number(input: &mut impl BufRead) -> io::Result<u32> {
    let mut number = 0;
    for shift in (0..32).step_by(7) {
        let byte = *input.fill_buf()?.first().ok_or(io::ErrorKind::UnexpectedEof)?;
        input.consume(1);
        number |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}
