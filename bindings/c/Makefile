# Builds and installs the C library, on Linux with GNU make and binutils.
#
#     make && make install PREFIX=/usr DESTDIR=/tmp/stage

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
CARGO ?= cargo
OBJCOPY ?= objcopy

# The number never changes, since the interface only grows.
SONAME := libkemtls.so.0
SYSTEM_LIBS := -lpthread -ldl -lm
ROOT := ../..
VERSION := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' $(ROOT)/Cargo.toml)
CARGO_TARGET_DIR ?= $(ROOT)/target
ARCHIVE ?= $(CARGO_TARGET_DIR)/release/libkemtls.a
OUT ?= $(CARGO_TARGET_DIR)/c
HEADER ?= include/kemtls.h
# These decide whether to run cargo, so that `sudo make install` after `make` needs none.
CRATES := . $(addprefix $(ROOT)/,kemtls-blocking kemtls-pdk kemtls-core kem-certs kem-suite mlkem-avx512 sntrup-batch)
SOURCES := $(ROOT)/Cargo.lock $(CRATES:=/Cargo.toml) $(shell find $(CRATES:=/src) -name '*.rs')

ifneq ($(filter-out /%,$(PREFIX) $(LIBDIR) $(INCLUDEDIR)),)
$(error PREFIX, LIBDIR and INCLUDEDIR must be absolute paths without spaces)
endif

.PHONY: all install uninstall header
.DELETE_ON_ERROR:

all: $(OUT)/$(SONAME) $(OUT)/libkemtls.a

# Cargo's archive exposes Rust's runtime and AWS-LC, which could clash with a program's own.
# This is one object of what the header's functions need, with no other global symbol.
$(OUT)/kemtls.o: $(SOURCES) Makefile
	$(CARGO) build --release --locked -p kemtls-c --target-dir $(CARGO_TARGET_DIR)
	mkdir -p $(OUT)
	$(LD) -r --gc-sections --force-group-allocation --strip-debug -o $@ \
	    $$(sed -n 's/^[a-z].*[ *]\(kemtls_[a-z_]*\)(.*/--require-defined=\1/p' include/kemtls.h) $(ARCHIVE)
	$(OBJCOPY) --wildcard --keep-global-symbol='kemtls_*' --remove-section='.llvm*' --strip-unneeded $@

$(OUT)/libkemtls.a: $(OUT)/kemtls.o
	$(AR) rcs $@ $<

# Threads keep destructors that point into the library, so dlclose must not unmap it.
$(OUT)/$(SONAME): $(OUT)/kemtls.o
	$(CC) -shared -o $@ $< -Wl,-soname,$(SONAME),-z,nodelete,-z,defs,-z,relro,-z,now,-z,noexecstack \
	    $(LDFLAGS) $(SYSTEM_LIBS)

install: all
	install -D -m 644 -t "$(DESTDIR)$(INCLUDEDIR)" include/kemtls.h
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $(OUT)/libkemtls.a
	install -m 755 -t "$(DESTDIR)$(LIBDIR)" $(OUT)/$(SONAME)
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libkemtls.so"
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@VERSION@|$(VERSION)|' -e 's|@SYSTEM_LIBS@|$(SYSTEM_LIBS)|' \
	    -e 's|@LIBDIR@|$(LIBDIR:$(PREFIX)/%=$${prefix}/%)|' \
	    -e 's|@INCLUDEDIR@|$(INCLUDEDIR:$(PREFIX)/%=$${prefix}/%)|' kemtls.pc.in | \
	    install -D -m 644 /dev/stdin "$(DESTDIR)$(LIBDIR)/pkgconfig/kemtls.pc"

uninstall:
	rm -f "$(DESTDIR)$(INCLUDEDIR)/kemtls.h" \
	    $(foreach file,libkemtls.a libkemtls.so $(SONAME) pkgconfig/kemtls.pc,"$(DESTDIR)$(LIBDIR)/$(file)")

# With Debian 12's cbindgen, which predates `#[unsafe(no_mangle)]`.
header:
	mkdir -p $(OUT)/src
	for file in src/*.rs; do sed 's/unsafe(no_mangle)/no_mangle/' $$file > $(OUT)/$$file; done
	cbindgen --quiet --config cbindgen.toml --output $(HEADER) $(OUT)/src/lib.rs
	sed -i 's/^\(#define .*\) \(-[0-9]*\)$$/\1 (\2)/' $(HEADER)
