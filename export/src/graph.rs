//! Adding nodes and constants to a graph. A value is known by its name.

use crate::onnx::{self, ElementType, Graph};

/// The names of internal values begin with this, which those of inputs and outputs never do.
pub const INTERNAL_PREFIX: char = '/';

/// Describes a tensor of `[batch]`, or of `[batch, columns]`.
fn batched_value_info(name: &str, element: ElementType, columns: Option<usize>) -> onnx::ValueInfo {
    let batch = onnx::Dimension { dim_value: None, dim_param: Some("batch".to_string()) };
    let fixed = |size| onnx::Dimension { dim_value: Some(size as i64), dim_param: None };
    let shape = onnx::Shape { dim: std::iter::once(batch).chain(columns.map(fixed)).collect() };
    let tensor_type = onnx::TensorType { elem_type: element as i32, shape };
    onnx::ValueInfo { name: name.to_string(), r#type: onnx::Type { tensor_type } }
}

impl Graph {
    pub fn add_input(&mut self, name: &str, element: ElementType, columns: Option<usize>) {
        self.input.push(batched_value_info(name, element, columns));
    }

    /// Adds an input with an integer for each row. An initializer of the same name is ONNX's way to
    /// give an input a default, which here is a single −1.
    pub fn add_optional_indices(&mut self, name: &str) {
        let mut input = batched_value_info(name, ElementType::Int64, None);
        input.r#type.tensor_type.shape.dim[0].dim_param = Some("batch_or_1".to_string());
        self.input.push(input);
        self.integer_constant(&[1], [-1]);
        self.initializer.last_mut().expect("it was just added").name = name.to_string();
    }

    /// Makes the last node's result an output.
    pub fn add_output(&mut self, name: &str, element: ElementType, columns: Option<usize>) {
        self.node.last_mut().expect("an output is computed").output = name.to_string();
        self.output.push(batched_value_info(name, element, columns));
    }

    /// Adds a node, and returns the name of its result.
    pub fn apply(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.apply_with_attributes(operator, inputs, &[])
    }

    pub fn apply_with_attributes(
        &mut self,
        operator: &str,
        inputs: &[&str],
        attributes: &[(&str, i64)],
    ) -> String {
        let name = format!("{INTERNAL_PREFIX}{operator}_{}", self.node.len());
        let attribute = |&(name, i): &(&str, i64)| onnx::Attribute {
            name: name.to_string(),
            i,
            r#type: onnx::INT_ATTRIBUTE,
        };
        self.node.push(onnx::Node {
            input: inputs.iter().map(|input| input.to_string()).collect(),
            output: name.clone(),
            name: name.clone(),
            op_type: operator.to_string(),
            attribute: attributes.iter().map(attribute).collect(),
        });
        name
    }

    /// Applies a binary operator to `value` and a constant list, which spans the last axis.
    pub fn apply_with_constant(&mut self, operator: &str, value: &str, numbers: &[f64]) -> String {
        let constant =
            self.float_constant(&[numbers.len()], numbers.iter().map(|&number| number as f32));
        self.apply(operator, &[value, &constant])
    }

    /// Gathers some columns of a matrix, as `[batch, columns]`.
    pub fn columns(&mut self, matrix: &str, columns: impl IntoIterator<Item = usize>) -> String {
        let columns: Vec<_> = columns.into_iter().collect();
        let indices = self.index_constant(&[columns.len()], &columns);
        self.apply_with_attributes("Gather", &[matrix, &indices], &[("axis", 1)])
    }

    /// Gathers one column of a matrix, as `[batch]`.
    pub fn column(&mut self, matrix: &str, column: usize) -> String {
        let index = self.index_constant(&[], &[column]);
        self.apply_with_attributes("Gather", &[matrix, &index], &[("axis", 1)])
    }

    pub fn float_constant(
        &mut self,
        shape: &[usize],
        values: impl IntoIterator<Item = f32>,
    ) -> String {
        self.constant(
            shape,
            ElementType::Float32,
            values.into_iter().flat_map(f32::to_le_bytes).collect(),
        )
    }

    pub fn index_constant(&mut self, shape: &[usize], values: &[usize]) -> String {
        self.integer_constant(shape, values.iter().map(|&value| value as i64))
    }

    pub fn integer_constant(
        &mut self,
        shape: &[usize],
        values: impl IntoIterator<Item = i64>,
    ) -> String {
        let bytes = values.into_iter().flat_map(i64::to_le_bytes);
        self.constant(shape, ElementType::Int64, bytes.collect())
    }

    fn constant(&mut self, shape: &[usize], element: ElementType, raw_data: Vec<u8>) -> String {
        let name = format!("{INTERNAL_PREFIX}constant_{}", self.initializer.len());
        let dims = shape.iter().map(|&size| size as i64).collect();
        let data_type = element as i32;
        self.initializer.push(onnx::Tensor { dims, data_type, name: name.clone(), raw_data });
        name
    }
}
