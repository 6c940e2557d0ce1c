//! Adding nodes and constants to a graph. A value is known by its name.

use crate::onnx::{self, Element, Graph};

/// Inputs and outputs have names of their own, which never begin so.
pub const INNER: char = '/';

/// A tensor of `[batch]`, or of `[batch, columns]`.
fn by_row(name: &str, element: Element, columns: Option<usize>) -> onnx::ValueInfo {
    let batch = onnx::Dimension { dim_value: None, dim_param: Some("batch".to_string()) };
    let fixed = |size| onnx::Dimension { dim_value: Some(size as i64), dim_param: None };
    let shape = onnx::Shape { dim: std::iter::once(batch).chain(columns.map(fixed)).collect() };
    let tensor_type = onnx::TensorType { elem_type: element as i32, shape };
    onnx::ValueInfo { name: name.to_string(), r#type: onnx::Type { tensor_type } }
}

impl Graph {
    pub fn takes(&mut self, name: &str, element: Element, columns: Option<usize>) {
        self.input.push(by_row(name, element, columns));
    }

    /// Makes the last node's result an output.
    pub fn gives(&mut self, name: &str, element: Element) {
        self.node.last_mut().expect("an output is computed").output = name.to_string();
        self.output.push(by_row(name, element, None));
    }

    pub fn apply(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.apply_with(operator, inputs, &[])
    }

    pub fn apply_with(&mut self, operator: &str, inputs: &[&str], with: &[(&str, i64)]) -> String {
        let name = format!("{INNER}{operator}_{}", self.node.len());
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
            attribute: with.iter().map(attribute).collect(),
        });
        name
    }

    /// `value` and a constant list, which spans the last axis.
    pub fn combine(&mut self, operator: &str, value: &str, numbers: &[f64]) -> String {
        let constant = self.floats(&[numbers.len()], numbers.iter().map(|&number| number as f32));
        self.apply(operator, &[value, &constant])
    }

    /// `[batch, columns]`
    pub fn columns(&mut self, matrix: &str, columns: impl IntoIterator<Item = usize>) -> String {
        let columns: Vec<_> = columns.into_iter().collect();
        let indices = self.indices(&[columns.len()], &columns);
        self.apply_with("Gather", &[matrix, &indices], &[("axis", 1)])
    }

    /// `[batch]`
    pub fn column(&mut self, matrix: &str, column: usize) -> String {
        let index = self.indices(&[], &[column]);
        self.apply_with("Gather", &[matrix, &index], &[("axis", 1)])
    }

    pub fn floats(&mut self, shape: &[usize], values: impl IntoIterator<Item = f32>) -> String {
        self.constant(
            shape,
            Element::Float32,
            values.into_iter().flat_map(f32::to_le_bytes).collect(),
        )
    }

    pub fn indices(&mut self, shape: &[usize], values: &[usize]) -> String {
        let bytes = values.iter().flat_map(|&value| (value as i64).to_le_bytes());
        self.constant(shape, Element::Int64, bytes.collect())
    }

    fn constant(&mut self, shape: &[usize], element: Element, raw_data: Vec<u8>) -> String {
        let name = format!("{INNER}constant_{}", self.initializer.len());
        let (dims, data_type) = (shape.iter().map(|&size| size as i64).collect(), element as i32);
        self.initializer.push(onnx::Tensor { dims, data_type, name: name.clone(), raw_data });
        name
    }
}
