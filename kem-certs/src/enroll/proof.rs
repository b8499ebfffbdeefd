//! Requests whose signature is a proof that was made while their ML-KEM key was generated.

use der::asn1::{AnyRef, BitStringRef};
use der::oid::ObjectIdentifier;
use der::{Decode, Encode, Tag};
use kem_suite::possession::{Refusal, Scheme};
use kem_suite::{AuthKem, KeyAlgorithm, PrivateKeyParts, SystemEntropy};

use super::request::{Request, RequestInfo};
use crate::error::DerContext;
use crate::issue::profile;
use crate::x509::{Raw, Signed, Spki};
use crate::{Document, DocumentKind, Error, Name, PrivateKey};

impl Request {
    /// Makes an ML-KEM key, and a PKCS#10 request that proves possession of it. **Experimental:**
    /// the construction has had no review, and its format may change.
    ///
    /// The proof is part of key generation, so there is none for a key that exists. The key has no
    /// seed, and its file holds the expanded form.
    ///
    /// ```
    /// use kem_certs::enroll::Request;
    /// use kem_suite::AuthKem;
    ///
    /// let (key, request) = Request::with_proof(AuthKem::ML_KEM_512, &["db.example".parse()?])?;
    ///
    /// let received = Request::parse(request.to_pem().as_bytes())?;
    /// received.verify_proof()?;
    /// assert_eq!(received.public_key(), key.public_key());
    /// # Ok::<(), kem_certs::Error>(())
    /// ```
    pub fn with_proof(kem: AuthKem, names: &[Name]) -> Result<(PrivateKey, Self), Error> {
        let scheme = Scheme::of(kem).ok_or_else(|| {
            Error::refused(format!(
                "only ML-KEM-512, ML-KEM-768 and ML-KEM-1024 keys come with a proof, not {kem}"
            ))
        })?;
        let subject = profile::distinguished_name(profile::common_name(names).as_deref());
        let (subject, names) = (subject.encoding()?, profile::alt_names(names)?);
        let info = |key: &[u8]| {
            let spki = Spki {
                algorithm: AnyRef::new(Tag::Sequence, KeyAlgorithm::Kem(kem).algorithm_id())?,
                key: BitStringRef::from_bytes(key)?,
            };
            RequestInfo::encode(
                AnyRef::from_der(&subject)?,
                &spki.to_der()?,
                names.clone(),
                None,
            )
        };
        let attributes = info(&vec![0; kem.public_key_len()]).encoding()?;
        let proven = scheme.prove(&attributes, &mut SystemEntropy)?;
        let key = PrivateKey::import(kem.into(), PrivateKeyParts::Expanded(&proven.expanded_key))?;
        let der = Signed {
            body: Raw(&info(key.public_key().as_bytes()).encoding()?),
            algorithm: AnyRef::new(Tag::Sequence, &algorithm_id(scheme)).encoding()?,
            signature: BitStringRef::from_bytes(&proven.proof).encoding()?,
        }
        .to_der();
        let document = Document::new(DocumentKind::SignedRequest, der.encoding()?);
        Ok((key, Self::from_document(document)?))
    }

    /// Whether the request claims to carry a proof for [`verify_proof`](Self::verify_proof).
    pub fn has_proof(&self) -> bool {
        self.proof().is_some()
    }

    /// Checks the proof of [`with_proof`](Self::with_proof), which holds for this key and these
    /// names only. **Experimental.**
    pub fn verify_proof(&self) -> Result<(), Error> {
        let (scheme, signed) = self
            .proof()
            .ok_or_else(|| Error::not_proven("the request has no proof for its key"))?;
        let proof = (signed.signature.as_bytes())
            .ok_or_else(|| Error::not_proven(Refusal::NotCanonical))?;
        let key = self.public_key().require_kem()?;

        // The key did not exist when the rest was bound. It ends the SubjectPublicKeyInfo.
        let spki = RequestInfo::from_der(signed.body.0)
            .reading("request")?
            .spki
            .0;
        let end = spki.as_ptr_range().end.addr() - signed.body.0.as_ptr().addr();
        let mut attributes = signed.body.0.to_vec();
        attributes[end - key.as_bytes().len()..end].fill(0);

        scheme
            .verify(key, &attributes, proof)
            .map_err(|refusal| match refusal {
                Refusal::Failed(error) => error.into(),
                refusal => Error::not_proven(refusal),
            })
    }

    fn proof(&self) -> Option<(Scheme, Signed<'_>)> {
        let scheme = Scheme::of(self.public_key().as_kem()?.kem())?;
        let signed = Signed::from_der(self.document.der()).ok()?;
        let expected = algorithm_id(scheme);
        (Ok(signed.algorithm) == AnyRef::new(Tag::Sequence, &expected)).then_some((scheme, signed))
    }
}

/// The contents of the AlgorithmIdentifier, which has no parameters.
fn algorithm_id(scheme: Scheme) -> Vec<u8> {
    let oid = ObjectIdentifier::new_unwrap(&scheme.oid());
    oid.to_der().expect("it is short")
}
