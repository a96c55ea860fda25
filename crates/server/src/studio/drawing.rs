//! A job's graph, laid out once a version and drawn as SVG.

use askama::Template;
use dagre::graph::{Graph as Layout, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel};
use parking_lot::Mutex;
use ratchetflow::{Version, words::brief};
use ratchetflow_plan::graph::{Graph, Node};
use std::{collections::HashMap, sync::Arc};

/// A larger plan is shown as a list, which stays quick and readable.
const DRAWN_NODES: usize = 80;
const LISTED_NODES: usize = 1000;
const CACHED_DRAWINGS: usize = 256;
const WIDTH: f64 = 236.0;
const HEIGHT: f64 = 52.0;

#[derive(Default)]
pub(crate) struct Drawings(Mutex<HashMap<(String, String), Arc<Drawing>>>);

pub(super) struct Drawing {
    nodes: Vec<Node>,
    geometry: Option<Geometry>,
}

struct Geometry {
    width: i32,
    height: i32,
    /// Each node's top left corner.
    corners: Vec<(i32, i32)>,
    arrows: Vec<Arrow>,
}

struct Arrow {
    path: String,
    label: String,
    at: (i32, i32),
}

#[derive(Template)]
#[template(path = "graph.html")]
pub(super) struct Picture {
    drawing: Arc<Drawing>,
    /// By step key. None outside a run.
    states: Option<HashMap<String, &'static str>>,
}

impl Picture {
    fn state(&self, node: &Node) -> &'static str {
        self.states.as_ref().and_then(|states| states.get(&node.key)).copied().unwrap_or("idle")
    }
}

impl Drawings {
    pub(super) async fn picture(
        &self,
        version: &Version,
        job: &str,
        states: Option<HashMap<String, &'static str>>,
    ) -> Picture {
        let key = (version.id.clone(), job.to_owned());
        if let Some(drawing) = self.0.lock().get(&key).cloned() {
            return Picture { drawing, states };
        }
        let Graph { nodes, edges } = version.plan.job(job).map(Graph::of).unwrap_or_default();
        let count = nodes.len();
        let laid_out = tokio::task::spawn_blocking(move || {
            (1..=DRAWN_NODES).contains(&count).then(|| lay_out(count, &edges))?
        });
        let drawing = Arc::new(Drawing { nodes, geometry: laid_out.await.ok().flatten() });
        let mut cached = self.0.lock();
        if cached.len() >= CACHED_DRAWINGS {
            cached.clear();
        }
        cached.insert(key, drawing.clone());
        Picture { drawing, states }
    }
}

fn lay_out(nodes: usize, edges: &[ratchetflow_plan::graph::Edge]) -> Option<Geometry> {
    let mut layout =
        Layout::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    for node in 0..nodes {
        layout.set_node(
            node.to_string(),
            Some(NodeLabel { width: WIDTH, height: HEIGHT, ..NodeLabel::default() }),
        );
    }
    for (number, edge) in edges.iter().enumerate() {
        let width = edge.label.chars().count() as f64 * 6.5;
        let height = if edge.label.is_empty() { 0.0 } else { 14.0 };
        layout.set_edge(
            edge.from.to_string(),
            edge.to.to_string(),
            Some(EdgeLabel { width, height, ..EdgeLabel::default() }),
            Some(&number.to_string()),
        );
    }
    dagre::layout(
        &mut layout,
        Some(LayoutOptions {
            nodesep: 20.0,
            ranksep: 30.0,
            marginx: 4.0,
            marginy: 4.0,
            ..LayoutOptions::default()
        }),
    );

    let corner = |node: usize| {
        layout.node(&node.to_string()).and_then(|node| {
            Some(((node.x? - WIDTH / 2.0) as i32, (node.y? - HEIGHT / 2.0) as i32))
        })
    };
    let arrow = |(number, edge): (usize, &ratchetflow_plan::graph::Edge)| {
        let routed =
            layout.edge(&edge.from.to_string(), &edge.to.to_string(), Some(&number.to_string()))?;
        let points: Vec<_> =
            routed.points.iter().map(|point| format!("{:.0} {:.0}", point.x, point.y)).collect();
        Some(Arrow {
            path: format!("M{}", points.join("L")),
            label: edge.label.clone(),
            at: (routed.x.unwrap_or(0.0) as i32, routed.y.unwrap_or(0.0) as i32),
        })
    };
    let size = layout.graph_label::<dagre::GraphLabel>()?;
    Some(Geometry {
        width: size.width as i32,
        height: size.height as i32,
        corners: (0..nodes).map(corner).collect::<Option<_>>()?,
        arrows: edges.iter().enumerate().map(arrow).collect::<Option<_>>()?,
    })
}
