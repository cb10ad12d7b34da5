fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["externalgrpc.proto"], ["proto"])?;
    let builder = tonic_prost_build::configure().build_transport(false).btree_map(".");
    Ok(builder.server_mod_attribute(".", "#[cfg(test)]").compile_fds(descriptors)?)
}
