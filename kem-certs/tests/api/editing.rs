//! Takes DER apart and signs it again, to make what our own CA would never write.

use der::Encode;

use super::*;

// Positions in the signed body of a certificate.
pub(super) const SERIAL: usize = 1;
pub(super) const ISSUER: usize = 3;
pub(super) const VALIDITY: usize = 4;
pub(super) const SUBJECT: usize = 5;
pub(super) const SPKI: usize = 6;

// The last arc of an extension's identifier, under 2.5.29.
pub(super) const KEY_ID: u8 = 14;
pub(super) const KEY_USAGE: u8 = 15;
pub(super) const ALT_NAMES: u8 = 17;
pub(super) const BASIC_CONSTRAINTS: u8 = 19;
pub(super) const CRL_NUMBER: u8 = 20;
pub(super) const CRL_SCOPE: u8 = 28;
pub(super) const NAME_CONSTRAINTS: u8 = 30;
pub(super) const CRL_POINTS: u8 = 31;
pub(super) const POLICIES: u8 = 32;
pub(super) const ISSUER_KEY_ID: u8 = 35;
pub(super) const EXTENDED_KEY_USAGE: u8 = 37;

// Values of extensions.
pub(super) const IS_CA: &[u8] = &[0x30, 3, 1, 1, 0xff];
pub(super) const IS_NO_CA: &[u8] = &[0x30, 0];
pub(super) const ONLY_SIGNATURES: &[u8] = &[3, 2, 7, 0x80];
pub(super) const UNREADABLE: &[u8] = &[0x30, 2, 5, 0];

pub(super) fn tlv(tag: u8, contents: &[u8]) -> Vec<u8> {
    let len = der::Length::try_from(contents.len()).unwrap();
    [&[tag][..], &len.to_der().unwrap(), contents].concat()
}

pub(super) fn fields(der: &[u8]) -> Vec<Vec<u8>> {
    let (mut rest, mut fields) = (AnyRef::from_der(der).unwrap().value(), Vec::new());
    while !rest.is_empty() {
        let after = AnyRef::from_der_partial(rest).unwrap().1;
        fields.push(rest[..rest.len() - after.len()].to_vec());
        rest = after;
    }
    fields
}

/// Changes the fields of a constructed value.
pub(super) fn edited(der: &[u8], change: impl FnOnce(&mut Vec<Vec<u8>>)) -> Vec<u8> {
    let mut fields = fields(der);
    change(&mut fields);
    tlv(der[0], &fields.concat())
}

/// The fields under the signature of a certificate, CRL or request.
pub(super) fn body(der: &[u8]) -> Vec<Vec<u8>> {
    fields(&fields(der)[0])
}

/// Changes the fields under the signature, and signs again.
pub(super) fn resigned<T: From<Vec<u8>>>(
    der: &[u8],
    signer: &PrivateKey,
    change: impl FnOnce(&mut Vec<Vec<u8>>),
) -> T {
    T::from(edited(der, |signed| {
        signed[0] = edited(&signed[0], change);
        let signature = signer.as_signing().unwrap().sign_certificate(&signed[0]);
        signed[2] = tlv(3, &[vec![0], signature.unwrap()].concat());
    }))
}

/// Replaces, adds or removes an extension of a certificate or CRL. A new one is critical.
pub(super) fn with_extension<T: From<Vec<u8>>>(
    der: &[u8],
    signer: &PrivateKey,
    arc: u8,
    value: Option<&[u8]>,
) -> T {
    let id = tlv(6, &[0x55, 0x1d, arc]);
    let new = value.map(|value| [&id[..], &[1, 1, 0xff], &tlv(4, value)].concat());
    resigned(der, signer, |body| {
        let tagged = body.last_mut().unwrap();
        *tagged = edited(tagged, |list| {
            list[0] = edited(&list[0], |extensions| {
                extensions.retain(|extension| fields(extension)[0] != id);
                extensions.extend(new.map(|new| tlv(0x30, &new)));
            });
        });
    })
}

/// The same certificate, valid between two days that are counted from now.
pub(super) fn redated(cert: &Cert, signer: &Authority, days: [i64; 2]) -> Cert {
    let params = CaParams::new("Dates").validity(in_days(days[0]), in_days(days[1]));
    let model = Authority::root(ED25519, &params).unwrap();
    resigned(cert, signer.key(), |cert| {
        cert[VALIDITY] = body(model.certificate()).remove(VALIDITY);
    })
}

/// The same subject and key, certified by another CA.
pub(super) fn cross_signed(cert: &Cert, issuer: &Authority) -> Cert {
    let id = CertificateInfo::of(issuer.certificate()).unwrap().key_id;
    let id = tlv(0x30, &tlv(0x80, &id.unwrap()));
    let cert: Cert = with_extension(cert, issuer.key(), ISSUER_KEY_ID, Some(&id));
    // An authority key identifier is never critical.
    let cert: Cert = resigned(&cert, issuer.key(), |cert| {
        let tagged = cert.last_mut().unwrap();
        *tagged = edited(tagged, |list| {
            list[0] = edited(&list[0], |all| {
                let last = all.last_mut().unwrap();
                *last = edited(last, |extension| drop(extension.remove(1)));
            });
        });
    });
    resigned(&cert, issuer.key(), |cert| {
        cert[ISSUER] = body(issuer.certificate()).remove(SUBJECT);
    })
}

impl Pki {
    pub(super) fn leaf_with(&self, arc: u8, value: Option<&[u8]>) -> Cert {
        with_extension(&self.leaf, self.ca.key(), arc, value)
    }

    pub(super) fn ca_with(&self, arc: u8, value: Option<&[u8]>) -> Cert {
        with_extension(self.ca.certificate(), self.root.key(), arc, value)
    }

    pub(super) fn root_with(&self, arc: u8, value: Option<&[u8]>) -> Cert {
        with_extension(self.root.certificate(), self.root.key(), arc, value)
    }
}
