//! What the property tests share.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Nested JSON whose strings are full of JSON's own punctuation.
pub(crate) fn any_json() -> impl Strategy<Value = Value> {
    const TEXT: &str = r#"[a"\\{}\[\],:é\n]{0,6}"#;
    let leaf = prop_oneof![any::<Option<i64>>().prop_map(Value::from), TEXT.prop_map(Value::from)];
    leaf.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(TEXT, inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}
