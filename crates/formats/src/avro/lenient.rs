//! Parses a writer's Avro schema as leniently as the clients that write with it.
//!
//! Decoding needs only the types. Names that break the specification's rules, and defaults that do not fit their types,
//! are common in registries and change no byte of a message.

use std::sync::Once;

use apache_avro::error::Details;
use apache_avro::validator::{
    EnumSymbolNameValidator, RecordFieldNameValidator, SchemaNameValidator, SchemaNamespaceValidator,
    set_enum_symbol_name_validator, set_record_field_name_validator, set_schema_name_validator,
    set_schema_namespace_validator,
};
use apache_avro::{AvroResult, Schema};
use serde_json::Value as Json;

/// The members of a schema that hold further schemas.
pub(super) const NESTING: [&str; 4] = ["type", "fields", "items", "values"];

struct AnyName;

impl SchemaNameValidator for AnyName {
    /// Returns where the name starts, after its namespace.
    fn validate(&self, name: &str) -> AvroResult<usize> {
        let start = name.rfind('.').map_or(0, |dot| dot + 1);
        if start < name.len() { Ok(start) } else { Err(Details::InvalidSchemaName(name.to_owned(), ".+").into()) }
    }
}

impl SchemaNamespaceValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl EnumSymbolNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

pub(super) fn parse(schema: &Json) -> AvroResult<Schema> {
    // The library takes its rules once for the whole process, and nothing else here uses it.
    static RULES: Once = Once::new();
    RULES.call_once(|| {
        let _ = set_schema_name_validator(Box::new(AnyName));
        let _ = set_schema_namespace_validator(Box::new(AnyName));
        let _ = set_record_field_name_validator(Box::new(AnyName));
        let _ = set_enum_symbol_name_validator(Box::new(AnyName));
    });
    let mut types = schema.clone();
    keep_only_types(&mut types);
    Schema::parse(types)
}

fn keep_only_types(schema: &mut Json) {
    match schema {
        Json::Array(schemas) => schemas.iter_mut().for_each(keep_only_types),
        Json::Object(members) => {
            for unused in ["default", "aliases", "doc", "order"] {
                members.remove(unused);
            }
            // A writer whose default for a UUID is "" sends that too, so it is read as any string.
            if members.get("type").is_some_and(|kind| kind == "string") {
                members.remove("logicalType");
            }
            for nesting in NESTING {
                members.get_mut(nesting).into_iter().for_each(keep_only_types);
            }
        }
        _ => {}
    }
}
