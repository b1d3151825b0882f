// What each end puts in its MPA frame, and what the two frames then agree (RFC 5044 and 6581).
#pragma once

#include "daemon/cm/connector.h"
#include "daemon/verbs/card.h"
#include "daemon/verbs/fault.h"
#include "daemon/wire/mpa_frame.h"

namespace vrnic::daemon {

// EINVAL if the card cannot ask for these.
absl::Status CheckMpaParameters(const Card& card, const CmParameters& own);

MpaFrame MakeMpaRequest(const Card& card, const CmParameters& own);
// What the program that listens is told.
CmParameters OfferOf(const Card& card, const MpaFrame& request);
MpaFrame MakeMpaRejection(const Card& card, const MpaFrame& request, std::string private_data);

// These two fill in all of `terms` but its addresses.
MpaFrame MakeMpaReply(const Card& card, const MpaFrame& request, const CmParameters& own,
                      StreamTerms& terms);
// A fault is for a Terminate to tell.
Fault TakeMpaReply(const Card& card, const CmParameters& own, const MpaFrame& reply,
                   StreamTerms& terms);

// As much of a frame's as rdma_cm has room for.
std::string PrivateDataOf(const MpaFrame& frame);

}  // namespace vrnic::daemon
