# A planted bug: the offer is left out of the transcript.
s/HASH(offer, ephemeral_pk/HASH(ephemeral_pk/
