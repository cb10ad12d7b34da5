//! Kubernetes quantities, exactly.

use std::fmt;
use std::ops::Add;
use std::str::FromStr;

use plimsoll_engine::model::{CPU, EPHEMERAL_STORAGE, MEMORY};

use crate::text::excerpt;

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// An amount from zero to `i64::MAX`, in thousandths. Finer amounts round up, as in the API server.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(u128);

const LARGEST: u128 = i64::MAX as u128 * 1000;
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl Quantity {
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis as u128)
    }

    pub const fn from_whole(whole: u64) -> Self {
        Self(whole as u128 * 1000)
    }

    /// The inverse of [`Self::amount`]. A negative amount becomes zero.
    pub fn from_amount(resource: &str, amount: i64) -> Self {
        let amount = amount.max(0).unsigned_abs();
        if resource == CPU { Self::from_millis(amount) } else { Self::from_whole(amount) }
    }

    /// Rounded up.
    #[inline]
    pub fn whole(self) -> i64 {
        self.0.div_ceil(1000).try_into().unwrap_or(i64::MAX)
    }

    /// Absent if there are too many.
    #[inline]
    pub fn millis(self) -> Option<i64> {
        self.0.try_into().ok()
    }

    /// In the engine's unit for the resource: millicores, or whole units.
    #[inline]
    pub fn amount(self, resource: &str) -> i64 {
        if resource == CPU { self.millis().unwrap_or(i64::MAX) } else { self.whole() }
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i64)> {
    if let Some(position) = BINARY.iter().position(|binary| *binary == suffix) {
        return Some((10 * (position as u32 + 1), 0));
    }
    let power = match suffix {
        "n" => -9,
        "u" => -6,
        "m" => -3,
        "" => 0,
        "k" => 3,
        "M" => 6,
        "G" => 9,
        "T" => 12,
        "P" => 15,
        "E" => 18,
        _ => suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(),
    };
    Some((0, power))
}

/// `whole.fraction` times two to the `twos` times ten to the `tens`, rounded up. Absent on overflow.
fn scaled(whole: &str, fraction: &str, twos: u32, tens: i64) -> Option<u128> {
    let digits = whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
    let length = (whole.len() + fraction.len()) as i64;
    let point = whole.len() as i64 + tens;
    let before_point = point.clamp(0, length) as usize;

    let mut value = digits.clone().take(before_point).try_fold(0u128, |sum, d| sum.checked_mul(10)?.checked_add(d))?;
    if value > 0 && point > length {
        value = value.checked_mul(10u128.checked_pow((point - length).try_into().ok()?)?)?;
    }
    // Long multiplication of what follows the point, from the right. Twenty leading zeros use up any carry.
    let after_point = digits.rev().take(length as usize - before_point);
    let leading_zeros = std::iter::repeat_n(0, (-point).clamp(0, 20) as usize);
    let (carry, inexact) = after_point.chain(leading_zeros).fold((0, false), |(carry, inexact), digit| {
        let product: u128 = (digit << twos) + carry;
        (product / 10, inexact || !product.is_multiple_of(10))
    });
    value.checked_mul(1 << twos)?.checked_add(carry + u128::from(inexact))
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let complaint = |what: &str| format!("`{}` is {what}", excerpt(written));
        let text = written.trim();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let is_number = whole.len() + fraction.len() > 0 && !fraction.contains('.');
        let Some((twos, tens)) = scale(suffix).filter(|_| is_number) else {
            return Err(complaint("not a quantity like 2, 0.5, 500m, 512Mi or 4Gi"));
        };
        match scaled(whole, fraction, twos, tens + 3) {
            Some(0) => Ok(Self(0)),
            _ if text.starts_with('-') => Err(complaint("negative; a quantity must be zero or more")),
            Some(millis @ ..=LARGEST) => Ok(Self(millis)),
            _ => Err(complaint("too large; a quantity must be under 8Ei")),
        }
    }
}

/// The shortest exact spelling.
impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.is_multiple_of(1000) {
            return write!(out, "{}m", self.0);
        }
        let whole = self.0 / 1000;
        match (whole.trailing_zeros() as usize / 10).min(BINARY.len()) {
            steps if steps == 0 || whole <= 1024 => write!(out, "{whole}"),
            steps => write!(out, "{}{}", whole >> (10 * steps), BINARY[steps - 1]),
        }
    }
}

crate::time::as_string!(Quantity);

/// An amount in the engine's units, for a sentence. Bytes are rounded to two decimals.
pub fn show(resource: &str, amount: i64) -> String {
    let trimmed = |number: String| number.trim_end_matches('0').trim_end_matches('.').to_owned();
    if resource == CPU {
        return match amount.unsigned_abs() {
            1..1000 => format!("{amount}m"),
            _ => trimmed(format!("{:.3}", amount as f64 / 1000.0)),
        };
    }
    let is_bytes = resource == MEMORY || resource == EPHEMERAL_STORAGE || resource.starts_with("hugepages-");
    match amount.unsigned_abs().checked_ilog2().unwrap_or(0) as usize / 10 {
        steps @ 1.. if is_bytes => {
            trimmed(format!("{:.2}", amount as f64 / (1u64 << (10 * steps)) as f64)) + BINARY[steps - 1]
        }
        _ => amount.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_exact() {
        let spellings: [(&str, u128); 17] = [
            ("0", 0),
            ("-0", 0),
            ("0e999999", 0),
            ("0.1", 100),
            (".5", 500),
            ("+5.", 5000),
            ("100m", 100),
            ("1500u", 2),
            ("1n", 1),
            ("1e-999999", 1),
            ("12e6", 12_000_000_000),
            ("1E+3", 1_000_000),
            ("1E", 10u128.pow(21)),
            ("1.5Gi", 1000 * (3 << 29)),
            ("0.1Mi", 104_857_600),
            ("1.00000000000000000000000000000000000000000001Ki", 1_024_001),
            ("9223372036854775807", LARGEST),
        ];
        for (text, millis) in spellings {
            assert_eq!(text.parse(), Ok(Quantity(millis)), "{text}");
        }
    }

    #[test]
    fn bad_quantities_say_why() {
        let reasons = [("-1", "negative"), ("8Ei", "too large"), ("1e999999999", "too large")];
        let malformed = ["", ".", "1K", "4GB", "1.2.3", "1,5", "Mi", "1 Gi", "1e"].map(|text| (text, "not a quantity"));
        for (text, reason) in reasons.into_iter().chain(malformed) {
            assert!(text.parse::<Quantity>().unwrap_err().contains(reason), "{text}");
        }
    }

    #[test]
    fn amounts_show_in_familiar_units() {
        assert_eq!([0, 250, 1500, 20_000].map(|amount| show(CPU, amount)), ["0", "250m", "1.5", "20"]);
        assert_eq!([100, 3 << 29, 10 << 20].map(|amount| show(MEMORY, amount)), ["100", "1.5Gi", "10Mi"]);
        assert_eq!(show("nvidia.com/gpu", 2048), "2048");
    }
}
