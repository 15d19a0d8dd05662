//! A polynomial that approximates a smooth curve, as a Chebyshev series over -1..1.

use std::array;
use std::f64::consts::PI;
use std::sync::LazyLock;

pub const TERMS: usize = 16;

/// `COSINES[k][j]` is the polynomial of degree k at node j.
static COSINES: LazyLock<[[f64; TERMS]; TERMS]> = LazyLock::new(|| {
    array::from_fn(|k| array::from_fn(|j| (PI * k as f64 * ((TERMS - j) as f64 - 0.5) / TERMS as f64).cos()))
});

#[derive(Clone, Debug)]
pub struct Series {
    value: [f64; TERMS],
    integral: [f64; TERMS + 1],
}

impl Series {
    /// Where to take the samples for `through`, in rising order.
    pub fn nodes() -> [f64; TERMS] {
        COSINES[1]
    }

    pub fn through(samples: &[f64; TERMS]) -> Self {
        let project =
            |row: &[f64; TERMS]| row.iter().zip(samples).map(|(a, b)| a * b).sum::<f64>() * 2.0 / TERMS as f64;
        let mut value = COSINES.each_ref().map(project);
        let term = |k: usize| value.get(k).copied().unwrap_or(0.0);
        let mut integral = array::from_fn(|k| if k == 0 { 0.0 } else { (term(k - 1) - term(k + 1)) / (2 * k) as f64 });
        integral[0] = -clenshaw(&integral, -1.0);
        value[0] /= 2.0;
        Self { value, integral }
    }

    /// An estimate of its distance from the curve: the size of its last terms.
    pub fn error(&self) -> f64 {
        self.value[TERMS - 1].abs() + self.value[TERMS - 2].abs()
    }

    pub fn at(&self, x: f64) -> f64 {
        clenshaw(&self.value, x)
    }

    /// From -1 to `x`.
    pub fn area_to(&self, x: f64) -> f64 {
        clenshaw(&self.integral, x)
    }

    /// Where the area reaches `area`, by Newton's method from `guess`, bisecting when that leaves the bracket.
    pub fn solve(&self, area: f64, guess: f64) -> f64 {
        let (mut low, mut high, mut x) = (-1.0, 1.0, guess);
        for _ in 0..60 {
            let excess = self.area_to(x) - area;
            *(if excess < 0.0 { &mut low } else { &mut high }) = x;
            let step = excess / self.at(x);
            if step.abs() < 1e-9 {
                return x - step;
            }
            x = if (low..high).contains(&(x - step)) { x - step } else { low.midpoint(high) };
        }
        x
    }

    /// Where in `-1..until` the series times `sign` is greatest.
    pub fn extreme(&self, sign: f64, until: f64) -> f64 {
        let height = |x: f64| sign * self.at(x);
        let mut reach = (until + 1.0) / TERMS as f64;
        let grid = (0..=TERMS).map(|index| index as f64 * reach - 1.0).map(|x| (x, height(x)));
        let higher = |a: (f64, f64), b: (f64, f64)| if b.1 > a.1 { b } else { a };
        let mut best = grid.fold((-1.0, f64::NEG_INFINITY), higher);
        for _ in 0..16 {
            reach /= 2.0;
            let neighbours = [(best.0 - reach).max(-1.0), (best.0 + reach).min(until)];
            best = neighbours.map(|x| (x, height(x))).into_iter().fold(best, higher);
        }
        best.0
    }
}

fn clenshaw(terms: &[f64], x: f64) -> f64 {
    let (next, after) =
        terms[1..].iter().rfold((0.0, 0.0), |(next, after), term| (term - after + 2.0 * x * next, next));
    terms[0] + x * next - after
}
