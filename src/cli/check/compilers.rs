//! The varnishd processes of one `check`, and what they have said. Clusters often share their VCL.

use crate::{
    api::digest,
    varnish::compile::{self, Compiler},
    vcl::Rendered,
};
use std::{cell::RefCell, collections::HashMap, io, path::Path, rc::Rc};
use tokio::sync::OnceCell;

/// varnishd's refusal, or why it could not be asked.
type Compiled = Result<Option<String>, String>;

pub struct Compilers<'a> {
    varnishd: Option<&'a Path>,
    /// With the parameters of each. There are never more than compiles at one time.
    idle: RefCell<Vec<(Vec<String>, Compiler)>>,
    known: RefCell<HashMap<String, Rc<OnceCell<Compiled>>>>,
}

impl<'a> Compilers<'a> {
    pub fn new(varnishd: Option<&'a Path>) -> Self {
        Self { varnishd, idle: RefCell::default(), known: RefCell::default() }
    }

    pub fn have_compiled(&self) -> bool {
        !self.known.borrow().is_empty()
    }

    pub async fn refusal(&self, rendered: &Rendered, entrypoint: &str, arguments: &[String]) -> Compiled {
        let Some(varnishd) = self.varnishd else { return Ok(None) };
        let parameters = compile::parameters(arguments);
        let key = digest([&*rendered.digest, entrypoint].into_iter().chain(parameters.iter().map(String::as_str)));
        let known = self.known.borrow_mut().entry(key).or_default().clone();
        let compile = async {
            let idle = self.idle.borrow_mut().pop().filter(|(its, _)| *its == parameters);
            let mut compiler = match idle {
                Some((_, compiler)) => compiler,
                None => Compiler::start(varnishd, &parameters).await?,
            };
            let refusal = compiler.compile(&rendered.files, entrypoint).await?;
            self.idle.borrow_mut().push((parameters, compiler));
            io::Result::Ok(refusal)
        };
        let failed = |error| format!("cannot run {}: {error}", varnishd.display());
        known.get_or_init(async || compile.await.map_err(failed)).await.clone()
    }
}
