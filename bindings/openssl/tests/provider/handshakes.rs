//! curl, nginx and `openssl` against each other, against `kemtls`, and against other stacks.

use std::fs;
use std::net::TcpListener;

use kem_suite::Group;

use crate::nginx::Nginx;
use crate::{OpenSsl, SOURCES, Site, groups, library, manual_block};

const KEMTLS_SERVER: &str =
    "kemtls server --listen 127.0.0.1:0 --cert server.pem --key server.key --report report";
const S_SERVER: &str =
    "s_server -accept 127.0.0.1:0 -cert server.pem -key server.key -cert_chain server.pem -www";
const S_CLIENT: &str = "s_client -CAfile ca/root.pem -verify_return_error";

pub(crate) fn nginx_page(group: Group) -> String {
    format!("group {:#06x}\n", group.code())
}

#[test]
#[ignore = "needs Debian's curl and nginx"]
fn curl_and_nginx_with_each_other_and_with_kemtls() {
    for group in [Group::X25519MLKEM768, Group::SNTRUP761] {
        let site = Site::with_pki();
        fs::create_dir(site.0.path("www")).unwrap();
        site.0.write("www/page", "from kemtls");
        let line = format!("{KEMTLS_SERVER} --www www --groups {group}");
        let (_kemtls, kemtls) = site.0.listen(&line);
        let server = Nginx::start(
            &site,
            &format!(
                "ssl_ecdh_curve {group};
                location /page {{
                    proxy_pass https://{kemtls};
                    proxy_ssl_protocols TLSv1.3;
                    proxy_ssl_conf_command Groups {group};
                    proxy_ssl_session_reuse off;
                    proxy_ssl_trusted_certificate ca/root.pem;
                    proxy_ssl_name localhost;
                    proxy_ssl_verify on;
                }}"
            ),
        );
        let nginx = server.address;
        let curl = |url: String| site.curl(&format!("--curves {group} {url}")).succeeded();

        assert_eq!(curl(format!("https://{nginx}/")), nginx_page(group));
        assert_eq!(curl(format!("https://{kemtls}/page")), "from kemtls");
        // nginx's workers are clients here, often enough to draw on their pools.
        let pages = curl(format!("https://{nginx}/page?[1-20]"));
        assert_eq!(pages, "from kemtls".repeat(20));
        for index in 0..21 {
            assert_eq!(site.0.report("report", index)["group"], group.name());
        }
        let get = "kemtls get --cacert ca/root.pem --auth signature";
        let page = site.ok(&format!("{get} --groups {group} https://{nginx}/"));
        assert_eq!(page, nginx_page(group));
        server.stop(&site);
    }
}

#[test]
#[ignore = "needs Debian's curl and nginx, KEMTLS_OPENSSL and Go"]
fn curl_and_nginx_with_stock_openssl_4_and_go() {
    let site = Site::with_pki();
    let (stock, group) = (&site.0, Group::X25519MLKEM768);
    let mut build = stock.command("go build -buildvcs=false -o");
    build.arg(stock.path("peer"));
    build.current_dir(format!("{SOURCES}/tests/go"));
    assert!(build.status().unwrap().success());
    let go = stock.path("peer").display().to_string();

    // Neither curl nor nginx is told of a group: kemtls.cnf alone does it.
    let server = Nginx::start(&site, "");
    let nginx = server.address;
    let line = format!("openssl {S_CLIENT} -quiet -groups {group} -connect {nginx}");
    let from_openssl = stock.run(&line, "GET /\r\n").succeeded();
    assert_eq!(from_openssl, nginx_page(group));
    assert!(stock.ok(&format!("{go} {nginx}")).ends_with(&from_openssl));

    let s_server = stock.spawn(&format!("openssl {S_SERVER} -groups {group}"));
    let page = site.curl(&format!("https://{}/", s_server.line_after("ACCEPT ")));
    assert!(page.succeeded().contains("Shared groups: X25519MLKEM768\n"));
    let (_go, address) = stock.listen(&go);
    let page = site.curl(&format!("https://{address}/"));
    assert_eq!(page.succeeded(), group.name());

    // Peers without the provider are still served.
    let plain = "env OPENSSL_CONF=/dev/null";
    for version in ["1.2", "1.3"] {
        let old =
            format!("{plain} curl -q -sS --noproxy * --cacert ca/root.pem --tls-max {version}");
        assert_eq!(
            stock.ok(&format!("{old} https://{nginx}/")),
            "group X25519\n"
        );
    }
    let debian = OpenSsl::Debian.program().display().to_string();
    for flags in ["-tls1_2", "-groups P-256"] {
        let s_server = stock.spawn(&format!("{plain} {debian} {S_SERVER} {flags}"));
        let url = format!("https://{}/", s_server.line_after("ACCEPT "));
        site.curl(&url).succeeded();
    }
    server.stop(&site);
}

/// `-async` has OpenSSL call us on a very small stack.
#[test]
#[ignore = "needs Debian's openssl and KEMTLS_OPENSSL"]
fn every_group_with_kemtls_in_both_directions() {
    for openssl in OpenSsl::BOTH {
        let site = Site::with_pki();
        let program = openssl.program().display().to_string();
        let names: Vec<_> = groups().map(Group::name).collect();
        let line = format!("{KEMTLS_SERVER} --groups {}", names.join(","));
        let (_kemtls, kemtls) = site.0.listen(&line);
        let s_server = site.spawn(&format!(
            "{program} {S_SERVER} -async -groups {}",
            names.join(":")
        ));
        let address = s_server.line_after("ACCEPT ");

        for (index, group) in groups().enumerate() {
            let get = "kemtls get --cacert ca/root.pem --auth signature";
            site.ok(&format!("{get} --groups {group} https://{address}/"));

            let line = format!("{program} {S_CLIENT} -async -groups {group} -connect {kemtls}");
            site.ok(&line);
            let report = site.0.report("report", index);
            assert_eq!(report["group"], group.name(), "{openssl:?}");
        }
    }
}

/// The lines after the installation, with the library where it was built and a free port.
#[test]
#[ignore = "needs Debian's curl and openssl"]
fn the_manuals_example() {
    let site = Site::new();
    let (install, example) = manual_block("sh").split_once("\n\n").unwrap();
    assert!(install.contains(library().file_name().unwrap().to_str().unwrap()));
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
    let example = example.replace("4433", &free.unwrap().port().to_string());
    (site.0).write("example.sh", example.replace("bindings/openssl/", ""));
    let printed = site.0.ok("env no_proxy=* timeout 80 sh -e example.sh");
    assert!(
        printed.contains("name: KEMTLS key exchange provider"),
        "{printed}"
    );
    assert!(
        printed.contains("Shared groups: X25519MLKEM768\n"),
        "{printed}"
    );
}
