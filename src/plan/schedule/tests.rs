//! The schedule against values worked by hand, and against a slow, obvious second implementation.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::plan::{Arrival, Curve, Formula, Key};

const DAY: f64 = 86_400.0;

/// In meval's syntax, with `T` for the time.
fn curve(text: &str) -> Curve {
    Curve { text: text.to_owned(), formula: Formula::try_from(text.replace('T', "x0")).unwrap() }
}

fn seconds(seconds: f64) -> Option<Duration> {
    Some(Duration::from_secs_f64(seconds))
}

fn arrivals(text: &str, arrival: Arrival, duration: Option<Duration>, requests: Option<u64>) -> Arrivals {
    Arrivals::new(&curve(text), arrival, duration, requests, Key::new(7))
}

fn even_times(text: &str, duration: f64) -> Vec<f64> {
    arrivals(text, Arrival::Even, seconds(duration), None).map(|due| due.as_nanos() as f64 / 1e9).collect()
}

fn survey(text: &str, duration: f64) -> Survey {
    survey_rate(&curve(text), seconds(duration), None).unwrap_or_else(|fault| panic!("{text}: {fault:?}"))
}

#[test]
fn plans_the_counts_worked_by_hand() {
    for (text, duration, count) in [
        ("1+T/30", 120.0, 360),
        ("min(40,20+20*floor(T/300))", 600.0, 18_000),
        ("20", 0.4, 8),
        ("0.1", 30.0, 3),
        ("0.1*3", 10.0, 3),
        ("2.5", 1.0, 3),
        ("1e-12", 1.0, 1),
        ("0", 10.0, 0),
        ("10-T", 10.0, 50),
        ("0.3-0.1*T", 3.0, 1),
        ("3*T^2", 10.0, 1000),
        ("T*T-10*T+25", 6.0, 42),
        ("min(25,T*(10-T))", 9.0, 162),
        ("if(gt(T*T,3*T),10,0)", 5.0, 20),
        ("1.5*sqrt(T)", 100.0, 1000),
        ("10+10*sin(T*6.283185307179586/60)", 600.0, 6000),
        ("abs(T-10)", 20.0, 100),
        ("clamp(T,2,4)", 10.0, 34),
        ("round(T)+ceil(T)", 4.0, 18),
        ("mod(T,4)", 40.0, 80),
        ("mod(T,1/0)", 4.0, 8),
        ("T%4", 40.0, 80),
        ("2^floor(T)", 10.0, 1023),
        ("ln(2)*2^T", 10.0, 1023),
        ("floor(sqrt(T))", 16.0, 34),
        ("10/(1+exp(1000-T))", 2000.0, 10_000),
        ("if(lt(T,1/3),3000,0)", 1.0, 1000),
        ("if(lt(mod(T,60),0.05),1000,1)", 1200.0, 2199),
        ("if(and(gt(T,7001.3),lt(T,7002.3)),500,0)", 36_000.0, 500),
        ("1000*exp(-((T-5000)^2))+T/1e6", 10_000.0, 1823),
    ] {
        assert_eq!(even_times(text, duration).len() as u64, count, "{text}");
        let survey = survey(text, duration);
        assert_eq!((survey.requests, survey.exact), (count, true), "{text}");
    }
}

#[test]
fn a_request_is_due_when_the_area_first_exceeds_its_index() {
    assert_eq!(even_times("20", 0.2), [0.0, 0.05, 0.1, 0.15]);
    assert_eq!(even_times("1+2*T", 1.5), [0.0, 0.618033989, 1.0, 1.302775638]);
    assert_eq!(even_times("if(gt(T,1.2345),2,0)", 2.0), [1.2345, 1.7345]);
    assert_eq!(even_times("if(or(lt(T,1),ge(T,5)),2,0)", 6.0), [0.0, 0.5, 5.0, 5.5]);
    assert_eq!(even_times("if(gt(T*T,6.25),1,0)", 4.0), [2.5, 3.5]);
    assert_eq!(even_times("max(0,2*(T-3))", 4.1), [3.0, 4.0]);
}

#[test]
fn rounding_does_not_drift() {
    let last = arrivals("3", Arrival::Even, seconds(2.0 * DAY), None).enumerate().last();
    assert_eq!(last, Some((518_399, Duration::new(172_799, 666_666_667))));
}

#[test]
fn the_first_limit_reached_ends_the_stage() {
    for (text, duration, requests, count, end) in [
        ("10", seconds(5.0), Some(20), 20, 2.0),
        ("10", seconds(1.0), Some(20), 10, 1.0),
        ("10", None, Some(20), 20, 2.0),
        ("10", None, Some(0), 0, 0.0),
        ("if(lt(T,1),10,0)", seconds(5.0), None, 10, 5.0),
        ("if(lt(T,1),10,0)", None, Some(10), 10, 1.0),
        ("if(lt(T,1),9.5,0)", None, Some(10), 10, 1.0),
        ("10-T", None, Some(32), 32, 4.0),
        ("10-T", None, Some(50), 50, 10.0),
    ] {
        let mut arrivals = arrivals(text, Arrival::Even, duration, requests);
        assert_eq!(arrivals.by_ref().count() as u64, count, "{text}");
        assert_eq!((arrivals.next(), arrivals.shortfall()), (None, None), "{text}");
        let survey = survey_rate(&curve(text), duration, requests).unwrap();
        assert_eq!((survey.requests, survey.duration), (count, arrivals.end()), "{text}");
        assert!((arrivals.end().as_secs_f64() - end).abs() < 1e-8, "{text}: {:?}", arrivals.end());
    }
}

#[test]
fn the_peak_is_that_of_the_time_the_stage_lasts() {
    assert_eq!(survey("1+T/30", 120.0).peak, 5.0);
    assert_eq!(survey("20+20*floor(T/300)", 600.0).peak, 40.0);
    assert_eq!(survey("T*(10-T)", 9.0).peak, 25.0);
    assert_eq!(survey("30+10*sin(T)", 100.0).peak, 40.0);
    assert_eq!(survey_rate(&curve("2*T"), None, Some(100)).unwrap().peak, 20.0);
}

#[test]
fn a_bad_value_is_named_with_its_time() {
    for (text, from, to) in [
        ("-1", 0.0, 0.0),
        ("0/0", 0.0, 0.0),
        ("1/T", 0.0, 0.0),
        ("2e6", 0.0, 0.0),
        ("10-T", 11.0, 11.0),
        ("clamp(1,cosh(T),1)", 1.0, 1.0),
        ("sqrt(50-T)", 50.0, 51.0),
        ("1/(T-5)^2", 4.99, 5.01),
        ("1+1.0001*sin(T)", 4.69, 4.73),
        ("exp(T)", 13.8, 14.0),
        ("if(and(gt(T,77.7),lt(T,77.70001)),-1,1)", 77.7, 77.70001),
    ] {
        let Err(CurveFault::BadValue { seconds: at, value }) = survey_rate(&curve(text), seconds(100.0), None) else {
            panic!("{text} passed");
        };
        assert!((from..=to).contains(&at) && !(0.0..=1e6).contains(&value), "{text}: {value} at {at}");
    }
}

#[test]
fn the_curve_at_the_duration_itself_does_not_count() {
    assert_eq!(survey("if(lt(T,10),1,-1)", 10.0).requests, 10);
    assert_eq!(survey("1.5*sqrt(100-T)", 100.0).requests, 1000);
}

#[test]
fn load_out_of_reach_is_refused() {
    let fault = |text, duration, requests| survey_rate(&curve(text), duration, requests).unwrap_err();
    assert_eq!(fault("0", None, Some(1)), CurveFault::NeverReaches { requests: 0 });
    assert_eq!(fault("10*exp(-T)", None, Some(11)), CurveFault::NeverReaches { requests: 10 });
    assert_eq!(fault("1e6", seconds(1001.0), None), CurveFault::TooManyRequests);
    assert_eq!(survey("1e6", 1000.0).requests, 1_000_000_000);
}

#[test]
fn thirty_days_of_steps_or_waves_are_exact() {
    assert_eq!(survey("if(lt(mod(T,60),0.05),1000,1)", 30.0 * DAY).requests, 43_200 * 50 + 2_592_000 - 2160);
    assert_eq!(survey("10+5*sin(T*6.283185307179586/3600)", 30.0 * DAY).requests, 25_920_000);
}

#[test]
fn a_curve_too_fine_to_follow_is_estimated() {
    let survey = survey("if(lt(mod(T,1e-6),5e-7),20,0)", 100.0);
    assert!(!survey.exact && survey.requests.abs_diff(1000) < 20, "{survey:?}");
}

#[test]
fn arrivals_stop_at_a_bad_value_and_say_so() {
    for text in ["if(lt(T,2),5,0/0)", "if(lt(T,2),5,1/0)", "if(lt(T,2),5,-3)"] {
        let mut arrivals = arrivals(text, Arrival::Even, seconds(9.0), None);
        assert_eq!(arrivals.by_ref().count(), 10, "{text}");
        assert!(matches!(arrivals.shortfall(), Some(CurveFault::BadValue { seconds: 2.0, .. })), "{text}");
    }
}

#[test]
fn random_gaps_have_the_mean_and_variance_of_their_shape() {
    let gamma = |shape| Arrival::Gamma { shape };
    for (arrival, expected) in [(Arrival::Poisson, 1.0), (gamma(0.25), 4.0), (gamma(4.0), 0.25)] {
        let times: Vec<f64> = arrivals("50", arrival, None, Some(50_000)).map(|due| due.as_secs_f64()).collect();
        assert_eq!(times.len(), 50_000);
        let gaps: Vec<f64> = times.windows(2).map(|pair| (pair[1] - pair[0]) * 50.0).collect();
        let mean = gaps.iter().sum::<f64>() / gaps.len() as f64;
        let variance = gaps.iter().map(|gap| (gap - mean).powi(2)).sum::<f64>() / gaps.len() as f64;
        assert!(
            (mean - 1.0).abs() < 0.03 && (variance / expected - 1.0).abs() < 0.08,
            "{arrival:?}: {mean} {variance}"
        );
    }
}

#[test]
fn random_arrivals_put_the_same_gaps_through_any_curve() {
    let times = |text, key| Arrivals::new(&curve(text), Arrival::Poisson, None, Some(200), key).collect::<Vec<_>>();
    let marks = times("1", Key::new(1));
    assert_ne!(marks, times("1", Key::new(2)));
    for (mark, due) in std::iter::zip(marks, times("3*T^2", Key::new(1))) {
        assert!((due.as_secs_f64().powi(3) - mark.as_secs_f64()).abs() < 1e-6);
    }
}

#[test]
fn concurrency_is_rounded_down_and_must_not_end_idle() {
    let at = |text, elapsed| concurrency_at(&curve(text), Duration::from_secs(elapsed));
    assert_eq!([at("1+T/2", 3), at("0.7*T/0.1", 1), at("-1", 0), at("0/0", 0), at("1/0", 0)], [2, 7, 0, 0, 1_000_000]);
    assert_eq!(survey_concurrency(&curve("1+floor(T/10)"), seconds(30.0)), Ok(3.0));
    assert_eq!(survey_concurrency(&curve("1+T"), None), Ok(1e6));
    assert_eq!(survey_concurrency(&curve("2^floor(T/10)"), None), Ok(1e6));
    assert_eq!(survey_concurrency(&curve("1"), None), Ok(1.0));
    for idle in ["0.5", "if(lt(T,10),4,0)"] {
        assert_eq!(survey_concurrency(&curve(idle), None), Err(CurveFault::NeverReaches { requests: 0 }));
    }
    assert!(matches!(survey_concurrency(&curve("5-T"), seconds(9.0)), Err(CurveFault::BadValue { .. })));
}

/// Curves that stay between 0 and a few hundred for 10 s.
fn any_curve() -> impl Strategy<Value = String> {
    let leaf = (0..9u8, 0.3..9.0).prop_map(|(kind, n): (u8, f64)| match kind {
        0 => format!("{n}"),
        1 => format!("(T*{n}/9)"),
        2 => format!("mod(T,{n})"),
        3 => format!("floor(T/{n})"),
        4 => format!("(1+sin(T*{n}))"),
        5 => format!("(9*exp(-((T-{n})^2)))"),
        6 => format!("(9/({n}+T))"),
        7 => format!("(2+atan2(T-{n},1))"),
        _ => format!("(1+tanh(T-{n}))"),
    });
    leaf.prop_recursive(3, 8, 2, |inner| {
        (0..8u8, inner.clone(), inner, 0.5..9.0).prop_map(|(kind, a, b, n): (u8, _, _, f64)| match kind {
            0 => format!("({a}+{b})"),
            1 => format!("({a}*min({b},2))"),
            2 => format!("max({a},{b})"),
            3 => format!("abs({a}-{b})"),
            4 => format!("if(lt(T,{n}),{a},{b})"),
            5 => format!("if(gt({a},{n}),{b},0)"),
            6 => format!("sqrt({a})"),
            _ => format!("ceil({a})"),
        })
    })
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn agrees_with_a_sum_of_small_steps(text in any_curve()) {
        const STEP: f64 = 1e-3;
        let curve = curve(&text);
        let rates: Vec<f64> = (0..10_000).map(|step| curve.at((f64::from(step) + 0.5) * STEP)).collect();
        let area_to = |time: f64| {
            let whole = (time / STEP) as usize;
            rates[..whole].iter().sum::<f64>() * STEP + rates.get(whole).unwrap_or(&0.0) * (time - whole as f64 * STEP)
        };
        // The sum is off by at most one step's width for each rise and fall.
        let tolerance = rates.windows(2).map(|pair| (pair[1] - pair[0]).abs()).sum::<f64>() * STEP + 0.005;
        let times = even_times(&text, 10.0);
        for (index, due) in times.iter().enumerate() {
            prop_assert!((area_to(*due) - index as f64).abs() < tolerance, "request {index} at {due}");
        }
        let spare = times.len() as f64 - area_to(10.0);
        prop_assert!(-tolerance < spare && spare < 1.0 + tolerance, "{spare}");
        let survey = survey(&text, 10.0);
        prop_assert_eq!(survey.requests, times.len() as u64);
        prop_assert!(rates.iter().all(|rate| *rate <= survey.peak * 1.001 + 1e-9));
    }
}
