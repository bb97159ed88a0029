//! Order statistics.

/// The value that `fraction` of `values` lie below, interpolated between its neighbours.
pub(crate) fn quantile(values: &[f64], fraction: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}

/// The median and quartiles of one ratio per round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ratio {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Ratio {
    pub fn per_round(over: &[f64], under: &[f64]) -> Self {
        let ratios: Vec<_> = over
            .iter()
            .zip(under)
            .map(|(over, under)| over / under)
            .collect();
        let [low, median, high] = [0.25, 0.5, 0.75].map(|fraction| quantile(&ratios, fraction));
        Self { low, median, high }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate() {
        assert_eq!(quantile(&[4.0, 1.0, 2.0, 3.0], 0.5), 2.5);
        assert_eq!(quantile(&[7.0], 0.99), 7.0);
    }

    #[test]
    fn ratios_pair_figures_of_the_same_round() {
        // The ratio of the two medians would be 3.
        let ratio = Ratio::per_round(&[10.0, 30.0, 200.0], &[10.0, 5.0, 100.0]);
        assert_eq!(
            ratio,
            Ratio {
                low: 1.5,
                median: 2.0,
                high: 4.0
            }
        );
    }
}
